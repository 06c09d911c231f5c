// Blocks and threads on one host thread. Each CUDA thread is a fiber that runs until a barrier.
//
// So a thread gets as far ahead of the others as the barriers allow, and a missing barrier shows
// as a wrong result. The order of blocks and threads is reversed on half of the launches, so a
// result that depends on it differs from run to run.

#include "threads.h"

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

EmulatedIndex emulated_thread, emulated_block;

namespace {

constexpr unsigned WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 1 << 19;
enum State { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, DONE };

struct Fiber {
  jmp_buf resume;
  State state;
  bool exists;
  unsigned shuffles;
  unsigned long long offered[2];  // two, as a lane may be one shuffle ahead of its reader
} fibers[MOST_THREADS];

jmp_buf scheduler;
const EmulatedKernel* kernel;
const unsigned long long* arguments;
bool backwards;

// `_setjmp` is used for switching because `swapcontext` makes a system call.
void pause_as(State state) {
  Fiber& self = fibers[emulated_thread.x];
  self.state = state;
  if (!_setjmp(self.resume)) _longjmp(scheduler, 1);
}

void fiber_main() {
  while (true) {
    kernel->run(arguments);
    pause_as(DONE);
  }
}

void resume(unsigned thread) {
  emulated_thread.x = thread;
  if (_setjmp(scheduler)) return;
  if (fibers[thread].exists) _longjmp(fibers[thread].resume, 1);
  static void* stacks[MOST_THREADS];
  if (!stacks[thread])
    stacks[thread] = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks[thread], 0, STACK_BYTES};
  makecontext(&context, fiber_main, 0);
  fibers[thread].exists = true;
  setcontext(&context);
}

unsigned nth(unsigned number, unsigned count) { return backwards ? count - 1 - number : number; }

bool all_agree(unsigned first, unsigned count) {
  for (unsigned thread = first; thread < first + count; ++thread)
    if (fibers[thread].state != fibers[first].state) return false;
  return true;
}

bool run_block(unsigned threads) {
  const unsigned warps = (threads + WARP - 1) / WARP;
  for (unsigned thread = 0; thread < threads; ++thread) fibers[thread].shuffles = 0;
  do {
    for (unsigned warp = 0; warp < warps; ++warp) {
      const unsigned first = nth(warp, warps) * WARP;
      const unsigned count = threads - first < WARP ? threads - first : WARP;
      do {
        for (unsigned lane = 0; lane < count; ++lane) resume(first + nth(lane, count));
        // The kernels name the whole warp in every shuffle.
        if (!all_agree(first, count)) return false;
        if (fibers[first].state == AT_WARP_BARRIER && count < WARP) return false;
      } while (fibers[first].state == AT_WARP_BARRIER);
    }
    if (!all_agree(0, threads)) return false;
  } while (fibers[0].state == AT_BLOCK_BARRIER);
  return true;
}

}  // namespace

void emulated_block_barrier() { pause_as(AT_BLOCK_BARRIER); }
void emulated_warp_barrier() { pause_as(AT_WARP_BARRIER); }

unsigned long long emulated_shuffle(unsigned long long value, unsigned lane) {
  const unsigned thread = emulated_thread.x, turn = fibers[thread].shuffles++ % 2;
  fibers[thread].offered[turn] = value;
  pause_as(AT_WARP_BARRIER);
  return fibers[thread / WARP * WARP + lane].offered[turn];
}

bool emulated_launch(const EmulatedKernel* launched, unsigned blocks, unsigned threads,
                     const unsigned long long* words) {
  static unsigned long long noise = 1;
  noise = noise * 6364136223846793005ull + 1442695040888963407ull;
  kernel = launched, arguments = words, backwards = noise >> 63;
  for (unsigned block = 0; block < blocks; ++block) {
    emulated_block.x = nth(block, blocks);
    kernel->spoil_shared_memory();
    if (!run_block(threads)) {
      for (Fiber& fiber : fibers) fiber.exists = false;
      return false;
    }
  }
  return true;
}
