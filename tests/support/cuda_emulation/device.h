// CUDA C for a host compiler. It comes before the generated source, which is otherwise unchanged.

#include "threads.h"

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
// Blocks run one after another, so they can share one copy. The section is spoilt between blocks.
#define __shared__ static __attribute__((section("shared_memory")))

#define threadIdx emulated_thread
#define blockIdx emulated_block

extern char __start_shared_memory[] __attribute__((weak, visibility("hidden")));
extern char __stop_shared_memory[] __attribute__((weak, visibility("hidden")));
static void spoil_shared_memory() {
  if (__start_shared_memory)
    __builtin_memset(__start_shared_memory, 0x7b, __stop_shared_memory - __start_shared_memory);
}

static inline void __syncthreads() { emulated_block_barrier(); }
static inline void __syncwarp() { emulated_warp_barrier(); }

template <class To, class From> static inline To same_bits(From x) {
  To y = 0;
  __builtin_memcpy(&y, &x, sizeof x < sizeof y ? sizeof x : sizeof y);
  return y;
}

template <class T> static inline T from_lane(T x, unsigned lane) {
  return same_bits<T>(emulated_shuffle(same_bits<unsigned long long>(x), lane));
}

template <class T> static inline T __shfl_xor_sync(unsigned, T x, int distance) {
  return from_lane(x, threadIdx.x % 32 ^ distance);
}

template <class T> static inline T __shfl_up_sync(unsigned, T x, unsigned distance, int width) {
  return from_lane(x, threadIdx.x % 32 - (threadIdx.x % width >= distance ? distance : 0));
}

template <class T> static inline T __shfl_sync(unsigned, T x, int lane, int width) {
  return from_lane(x, threadIdx.x % 32 / width * width + lane);
}

#define __int_as_float same_bits<float, int>
#define __float_as_int same_bits<int, float>
#define __longlong_as_double same_bits<double, long long>
#define __double_as_longlong same_bits<long long, double>
#define __popcll __builtin_popcountll

static inline double rsqrt(double x) { return 1 / __builtin_sqrt(x); }
static inline float rsqrtf(float x) { return (float)rsqrt(x); }

// Calls a kernel with its parameters, which are all 64 bits wide, taken from an array.
template <class... Parameters, unsigned long... Numbers>
static inline void call_with(void (*kernel)(Parameters...), const unsigned long long* words,
                             Sequence<Numbers...>) {
  kernel((Parameters)words[Numbers]...);
}

template <class... Parameters> constexpr unsigned long count_of(void (*)(Parameters...)) {
  return sizeof...(Parameters);
}

template <unsigned long Count> using UpTo = Sequence<__integer_pack(Count)...>;

#define EXPORT_KERNEL(name, most_threads)                                                      \
  extern "C" const EmulatedKernel emulated_##name = {                                          \
      [](const unsigned long long* words) { call_with(name, words, UpTo<count_of(name)>()); }, \
      spoil_shared_memory, count_of(name), most_threads};
