// The sums of a symmetric matrix whose upper triangle was counted in global memory.
#ifndef GPUTEX_PAIR_SUMS_CUH
#define GPUTEX_PAIR_SUMS_CUH

#include "block_sums.cuh"
#include "sums.cuh"

// The block as a Team of sums.cuh.
struct WholeBlock {
    const BlockSums& block;

    __device__ int rank() const { return threadIdx.x; }
    __device__ int size() const { return blockDim.x; }
    __device__ double sum(double value) const { return block.sum(value); }
    __device__ double most(double value) const { return block.most(value); }
};

// A symmetric matrix whose upper triangle is counted in (levels, levels) cells. It needs no shared
// memory: a bin of a histogram is a walk along an anti-diagonal, a diagonal or a row.
struct UpperTriangle {
    static constexpr int LOG_BITS = 0;
    const u32* cells;
    int levels;

    __device__ u64 walk(int first, int step, int count) const {
        u64 total = 0;
#pragma unroll 8
        for (int k = 0; k < count; ++k) total += cells[first + k * step];
        return total;
    }

    __device__ u64 s(int sum) const {
        const int top = max(0, sum - levels + 1);
        return walk(top * levels + sum - top, levels - 1, sum / 2 - top + 1);
    }

    __device__ u64 d(int gap) const { return walk(gap, levels + 1, levels - gap); }

    __device__ u64 x(int i) const {
        u64 total = cells[i * levels + i];
#pragma unroll 8
        for (int j = 0; j < levels; ++j) total += cells[min(i, j) * levels + max(i, j)];
        return total;
    }

    __device__ double c_log_c(u64 count) const { return ::c_log_c(count); }
};

// Writes the sums of an upper triangle. `span` is the matrix's own number of levels.
__device__ inline void pair_sums(const u32* cells, int levels, double span, const BlockSums& block, Writer write) {
    const UpperTriangle matrix{cells, levels};
    CellSums sums = {};
    for (int gap = threadIdx.x; gap < levels; gap += blockDim.x)
        for (int i = 0; i + gap < levels; ++i)
            if (const u32 count = cells[i * levels + i + gap]) add_cell(sums, matrix, count, true, gap == 0);
    write_sums(matrix, WholeBlock{block}, sums, levels, span, Wanted{}, write);
}

#endif
