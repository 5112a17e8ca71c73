// The sums of windows along one axis. Two launches give the sums of rectangles.
// Neighbouring threads take neighbouring bins of a histogram, so both read memory in order.
//
// A thread adds up one window and slides it along a short stretch. The sums are unsigned and may
// wrap round on the way, so the type need hold only one window's sum.
#include "common.cuh"

struct Boxes {
    int outer, length, inner;  // the values' shape
    int size, step, windows;   // along the middle axis
    int stretch;               // the windows that a thread takes
};

// out: (outer, windows, inner).
template <class T>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    boxes(const T* __restrict__ values, const Boxes job, T* __restrict__ out) {
    const i64 thread = i64(blockIdx.x) * blockDim.x + threadIdx.x, inner = job.inner;
    const int stretches = (job.windows - 1) / job.stretch + 1;
    const i64 plane = thread / inner / stretches;
    if (plane >= job.outer) return;
    const int first = thread / inner % stretches * job.stretch;
    values += plane * job.length * inner + thread % inner;
    out += plane * job.windows * inner + thread % inner;

    T sum = 0;
    int start = first * job.step, stop = start;  // the values that are in the sum
    for (int window = first; window < min(first + job.stretch, job.windows); ++window) {
#pragma unroll 1
        for (; start < min(window * job.step, stop); ++start) sum -= values[start * inner];
        start = window * job.step;
#pragma unroll 1
        for (stop = max(stop, start); stop < start + job.size; ++stop) sum += values[stop * inner];
        out[window * inner] = sum;
    }
}
