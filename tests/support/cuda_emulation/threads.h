// What emulated kernels and the emulated driver know of each other.

template <unsigned long... Numbers> struct Sequence {};

struct EmulatedIndex {
  unsigned x;
};

struct EmulatedKernel {
  void (*run)(const unsigned long long* words);
  void (*spoil_shared_memory)();
  unsigned long parameters, most_threads;
};

extern "C" {
extern EmulatedIndex emulated_thread, emulated_block;
void emulated_block_barrier();
void emulated_warp_barrier();
unsigned long long emulated_shuffle(unsigned long long value, unsigned lane);
// False if some threads of a block wait at a barrier that the others never reach.
bool emulated_launch(const EmulatedKernel*, unsigned blocks, unsigned threads,
                     const unsigned long long* words);
}
