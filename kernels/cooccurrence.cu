// Co-occurrence counts of label images of any size, at any offsets.
//
// A block counts one stretch of one tile at one offset. It counts in shared memory if it was given
// room for the matrix, and otherwise straight in the output.
#include "common.cuh"

struct Pairs {
    int height, width;    // of a tile's labels
    int levels, offsets;  // labels of `levels` and above do not count
    int symmetric, cells;  // the layout, as in cells.py
    int stretch, stretches;  // a block's share of the labels, and the blocks for a tile
    int shared;              // whether the matrix is in shared memory
};

// Adds to counters in global memory, but holds back while one thread keeps hitting the same one.
// Otherwise, on a flat image, all threads would queue for that counter.
struct Tally {
    u64* counters;
    int cell = 0;
    u32 run = 0;

    __device__ void add(int next) {
        if (next != cell) flush();
        cell = next;
        ++run;
    }

    __device__ void flush() {
        if (run) atomicAdd(counters + cell, u64(run));
        run = 0;
    }
};

// Calls add(cell) for each pair of this block's stretch.
template <class Label, class Add>
__device__ void count_stretch(const Label* __restrict__ tile, const Pairs& job, int dy, int dx, Add add) {
    const i64 start = i64(blockIdx.x / job.offsets % job.stretches) * job.stretch;
    const i64 first = max(start, i64(-dy) * job.width);
    const i64 stop = min(start + job.stretch, i64(job.height - max(dy, 0)) * job.width);
    if (first >= stop) return;
    const Label *here = tile + first, *there = here + i64(dy) * job.width + dx;
    const u32 length = stop - first, width = job.width, across = blockDim.x % width;
    u32 x = (first + threadIdx.x) % width;
    for (u32 i = threadIdx.x; i < length;) {
        constexpr int AHEAD = 8;  // pairs that are loaded before any is counted, to overlap the waits
        int a[AHEAD], b[AHEAD];
#pragma unroll
        for (int k = 0; k < AHEAD; ++k, i += blockDim.x) {
            a[k] = b[k] = job.levels;
            if (i < length && x + dx < width) a[k] = here[i], b[k] = there[i];
            x = min(x + across, x + across - width);
        }
#pragma unroll
        for (int k = 0; k < AHEAD; ++k) {
            const int low = min(a[k], b[k]), gap = max(a[k], b[k]) - low;
            if (low + gap < job.levels)
                add(job.symmetric ? (gap * (2 * job.levels + 1 - gap) >> 1) + low : a[k] * job.levels + b[k]);
        }
    }
}

// labels: (tiles, height, width). steps: (offsets, 2). out: (tiles, offsets, cells), starting at 0.
template <class Label>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    cooccurrence(const Label* __restrict__ labels, const Pairs job, const int* __restrict__ steps, u64* out) {
    const int k = blockIdx.x % job.offsets, dy = steps[2 * k], dx = steps[2 * k + 1];
    const i64 tile = blockIdx.x / job.offsets / job.stretches;
    labels += tile * job.height * job.width;
    out += (tile * job.offsets + k) * job.cells;
    if (!job.shared) {
        Tally tally{out};
        count_stretch(labels, job, dy, dx, [&](int cell) { tally.add(cell); });
        tally.flush();
        return;
    }
    u32* counters = Arena().take<u32>(job.cells);
    fill(counters, 4 * job.cells, 0);
    __syncthreads();
    // From sm_80 on, the lanes that add 1 to the same cell do so in one step.
    count_stretch(labels, job, dy, dx, [&](int cell) { atomicAdd(counters + cell, 1u); });
    __syncthreads();
    for (int cell = threadIdx.x; cell < job.cells; cell += blockDim.x)
        if (counters[cell]) atomicAdd(out + cell, u64(counters[cell]));
}
