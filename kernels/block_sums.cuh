// Sums over a block of threads, and writing them out.
#ifndef GPUTEX_BLOCK_SUMS_CUH
#define GPUTEX_BLOCK_SUMS_CUH

#include "common.cuh"

// Every thread gets the sum, or the maximum, over the block. The order of adding is fixed.
struct BlockSums {
    double* warps;

    __device__ explicit BlockSums(Arena& arena) : warps(arena.take<double>(MAX_THREADS / WARP)) {}

    template <class Join>
    __device__ double over_warps(double value, Join join) const {
        __syncthreads();
        if (threadIdx.x % WARP == 0) warps[threadIdx.x / WARP] = value;
        __syncthreads();
        value = warps[0];
#pragma unroll 1
        for (int w = 1; w < int(blockDim.x) / WARP; ++w) value = join(value, warps[w]);
        return value;
    }

    __device__ double sum(double value) const {
        return over_warps(warp_sum(value), [](double a, double b) { return a + b; });
    }

    __device__ double most(double value) const {
        return over_warps(warp_max(value), [](double a, double b) { return fmax(a, b); });
    }
};

__device__ inline double c_log_c(double count) { return count > 1 ? count * log2(count) : 0; }

// Writes a matrix's sums, which lie `stride` apart, one after another.
struct Writer {
    double* next;
    i64 stride;

    __device__ void operator()(double value) {
        if (threadIdx.x == 0) *next = value;
        next += stride;
    }
};

#endif
