// Reduces counted co-occurrence matrices, of any layout, to the sums of sums.py.
//
// A block takes one matrix. A table gives each cell's two labels, by which the block folds the cells
// into the histograms of i + j, |i - j|, i and j in shared memory. The same counts may be read by
// several tables, each of which makes a matrix of them.
#include "block_sums.cuh"
#include "sums.cuh"

// Of a histogram: the sum of its values, their central sums of powers, and the sum of c log c.
struct Spread {
    double first, second, third, fourth, logs;

    __device__ Spread(const u64* counts, int bins, double total, const BlockSums& block) {
        first = second = third = fourth = logs = 0;
        for (int k = threadIdx.x; k < bins; k += blockDim.x) first += double(counts[k]) * k;
        first = block.sum(first);
        const double mean = first / fmax(total, 1.0);
#pragma unroll 1
        for (int k = threadIdx.x; k < bins; k += blockDim.x) {
            const double away = k - mean, square = counts[k] * away * away;
            second += square, third += square * away, fourth += square * away * away;
            logs += c_log_c(counts[k]);
        }
        second = block.sum(second), third = block.sum(third), fourth = block.sum(fourth), logs = block.sum(logs);
    }
};

// counts: (rows, cells). labels: (tables, cells, 2). weights: (WEIGHTS, levels).
// out: (sums, rows, tables), in the order of MATRIX_SUMS.
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    matrix_sums(const u64* __restrict__ counts, const u16* __restrict__ labels, int tables, int cells, int levels,
                bool symmetric, const double* __restrict__ weights, double* out) {
    Arena arena;
    const BlockSums block(arena);
    u64 *s = arena.take<u64>(5 * levels), *d = s + 2 * levels, *x = d + levels, *y = x + levels;
    fill(s, 40 * levels, 0);
    __syncthreads();
    counts += i64(blockIdx.x / tables) * cells, labels += i64(blockIdx.x % tables) * cells * 2;
    double pairs = 0, logs = 0, squares = 0, most = 0;
    for (int k = threadIdx.x; k < cells; k += blockDim.x) {
        const u64 count = counts[k];
        if (!count) continue;
        const int i = labels[2 * k], j = labels[2 * k + 1];
        atomicAdd(s + i + j, count), atomicAdd(d + max(i, j) - min(i, j), count);
        atomicAdd(x + i, count), atomicAdd((symmetric ? x : y) + j, count);
        // A cell of the triangle is two cells of the matrix, or on the diagonal one of twice the count.
        const double cell = symmetric && i == j ? 2.0 * count : count, times = symmetric && i != j ? 2 : 1;
        pairs += count, logs += times * c_log_c(cell), squares += times * cell * cell, most = fmax(most, cell);
    }
    pairs = block.sum(pairs);  // which also waits for the histograms
    const auto write = [&](int sum, double value) {
        if (threadIdx.x == 0) out[i64(sum) * gridDim.x + blockIdx.x] = value;
    };
    write(PAIRS, pairs), write(C_LOGS, block.sum(logs)), write(C_SQUARES, block.sum(squares));
    write(C_MAX, block.most(most));
    const Spread sums(s, 2 * levels - 1, pairs, block);
    write(S1, sums.first), write(S2, sums.second), write(S3, sums.third), write(S4, sums.fourth);
    write(S_LOGS, sums.logs), write(D_LOGS, Spread(d, levels, pairs, block).logs);
    const Spread rows(x, levels, symmetric ? 2 * pairs : pairs, block);
    write(X_LOGS, rows.logs), write(X1, rows.first), write(X2, rows.second);
    const Spread columns = symmetric ? rows : Spread(y, levels, pairs, block);
    write(Y_LOGS, columns.logs), write(Y2, columns.second);
#pragma unroll 1
    for (int w = 0; w < WEIGHTS; ++w) {
        double weighted = 0;
        for (int k = threadIdx.x; k < levels; k += blockDim.x) weighted += d[k] * weights[w * levels + k];
        write(WEIGHTED + w, block.sum(weighted));
    }
}
