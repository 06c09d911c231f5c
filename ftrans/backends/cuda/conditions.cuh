// The kernels that steer the loops and branches of a graph.

extern "C" __device__ void cudaGraphSetConditional(unsigned long long, unsigned);

// After a failed check the values mean nothing, and a loop might never end.
extern "C" __global__ void continue_if(
    unsigned long long handle, const bool* flag, const unsigned long long* status) {
  cudaGraphSetConditional(handle, *flag && !(status && *status));
}

extern "C" __global__ void choose(unsigned long long handle, const int* index) {
  cudaGraphSetConditional(handle, *index);
}

// Keeps the graph of a branch that does nothing from being empty.
extern "C" __global__ void do_nothing() {}
