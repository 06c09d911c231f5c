// What every generated module starts with. It includes no header, which keeps NVRTC quick.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

#define INLINE static __device__ __forceinline__

constexpr u32 WHOLE_WARP = 0xffffffffu;

// A word for each warp of the block.
static __shared__ u64 exchange[32];

// As in NumPy, a NaN on either side wins, and of equal values the second.
template <class T> INLINE T larger(T x, T y) { return x > y || x != x ? x : y; }
template <class T> INLINE T smaller(T x, T y) { return x < y || x != x ? x : y; }

// Every thread of the block must reach the two functions below. They work within groups of LANES
// neighbouring threads, a power of two, and always combine in the same order.

// The total of the group, in its first thread.
template <int LANES, class T, class F> INLINE T group_total(T x, F combine) {
  for (int distance = (LANES < 32 ? LANES : 32) / 2; distance; distance /= 2)
    x = combine(x, (T)__shfl_xor_sync(WHOLE_WARP, +x, distance));
  if (LANES > 32) {
    T* parts = (T*)exchange;
    __syncthreads();
    if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = x;
    __syncthreads();
    if (threadIdx.x % LANES == 0)
      for (int warp = 1; warp < LANES / 32; ++warp) x = combine(x, parts[threadIdx.x / 32 + warp]);
  }
  return x;
}

// `carry` combined with the values up to this thread's. `carry` then takes in the whole group.
template <int LANES, class T, class F> INLINE T group_running(T x, T& carry, F combine) {
  constexpr int WIDTH = LANES < 32 ? LANES : 32;
  if (LANES == 1) return carry = combine(carry, x);
  for (int distance = 1; distance < WIDTH; distance *= 2) {
    const T earlier = (T)__shfl_up_sync(WHOLE_WARP, +x, distance, WIDTH);
    if ((int)(threadIdx.x % WIDTH) >= distance) x = combine(earlier, x);
  }
  T before = carry;
  if (LANES > 32) {
    T* parts = (T*)exchange;
    __syncthreads();
    if (threadIdx.x % 32 == 31) parts[threadIdx.x / 32] = x;
    __syncthreads();
    const u32 first = threadIdx.x / LANES * (LANES / 32);
    for (u32 warp = first; warp < first + LANES / 32; ++warp) {
      if (warp == threadIdx.x / 32) before = carry;
      carry = combine(carry, parts[warp]);
    }
  } else {
    carry = combine(carry, (T)__shfl_sync(WHOLE_WARP, +x, WIDTH - 1, WIDTH));
  }
  return combine(before, x);
}
