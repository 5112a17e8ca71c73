// Several sums over a block at once, with far fewer additions and barriers than one by one.
//
// At each step, two lanes swap half of their values, and each adds up the half that it keeps. After
// a few steps a lane is left with one value, so the warp's lanes hold the different sums.
#ifndef GPUTEX_MANY_SUMS_CUH
#define GPUTEX_MANY_SUMS_CUH

#include "common.cuh"

constexpr int MOST_SUMS = 16;

// Returns, in lane k, the sum of values[k % COUNT] over its group of COUNT lanes, a power of two.
template <int COUNT>
__device__ double sum_by_lane(const double (&values)[COUNT]) {
    if constexpr (COUNT == 1) {
        return values[0];
    } else {
        constexpr int HALF = COUNT / 2;
        const bool keeps_upper = threadIdx.x & HALF;
        double kept[HALF];
#pragma unroll
        for (int k = 0; k < HALF; ++k) {
            const double lower = values[k], upper = values[HALF + k];
            kept[k] = (keeps_upper ? upper : lower) + __shfl_xor_sync(~0u, keeps_upper ? lower : upper, HALF);
        }
        return sum_by_lane(kept);
    }
}

struct ManySums {
    double* warps;

    __device__ explicit ManySums(Arena& arena) : warps(arena.take<double>(MOST_SUMS * MAX_THREADS / WARP)) {}

    // Replaces each of a thread's values with its sum over the block. The order of adding is fixed.
    // It is also a barrier.
    template <int COUNT>
    __device__ void sum_each(double (&values)[COUNT]) const {
        static_assert(COUNT <= MOST_SUMS);
        constexpr int PADDED = COUNT <= 4 ? 4 : COUNT <= 8 ? 8 : MOST_SUMS;
        double padded[PADDED] = {};
#pragma unroll
        for (int k = 0; k < COUNT; ++k) padded[k] = values[k];
        double sum = sum_by_lane(padded);
#pragma unroll
        for (int gap = PADDED; gap < WARP; gap *= 2) sum += __shfl_xor_sync(~0u, sum, gap);

        __syncthreads();
        if (threadIdx.x % WARP < PADDED) warps[threadIdx.x / WARP * PADDED + threadIdx.x % WARP] = sum;
        __syncthreads();
        const double* own = warps + threadIdx.x % PADDED;
        sum = own[0];
#pragma unroll 1
        for (int w = 1; w < int(blockDim.x) / WARP; ++w) sum += own[w * PADDED];
#pragma unroll
        for (int k = 0; k < COUNT; ++k) values[k] = __shfl_sync(~0u, sum, k);
    }
};

#endif
