// Reduces counted co-occurrence matrices, of any layout, to the sums of sums.py.
//
// A block takes one matrix. A table gives each cell's two labels, by which the block folds the cells
// into the histograms of i + j, |i - j|, i and j in shared memory. One warp reduces those. The same
// counts may be read by several tables, each of which makes a matrix of them.
#include "block_sums.cuh"
#include "sums.cuh"

constexpr int TABLED = 1 << 17;  // counts below this take c log c from a table

// A 64-bit counter in two words, since shared memory adds only 32 bits in one step.
struct WideCounter {
    u32 low, high;

    __device__ void add(u64 count) {
        const u32 carry = (count + atomicAdd(&low, u32(count))) >> 32;
        if (carry) atomicAdd(&high, carry);
    }

    __device__ u64 value() const { return u64(high) << 32 | low; }
};

// A Matrix of sums.cuh.
struct Histograms {
    static constexpr int LOG_BITS = 0;
    WideCounter *sums, *gaps, *rows, *columns;
    const double* __restrict__ logs;

    __device__ u64 s(int bin) const { return sums[bin].value(); }
    __device__ u64 d(int bin) const { return gaps[bin].value(); }
    __device__ u64 x(int bin) const { return rows[bin].value(); }
    __device__ u64 y(int bin) const { return columns[bin].value(); }
    __device__ double c_log_c(u64 count) const { return count < TABLED ? logs[count] : ::c_log_c(count); }
};

// counts: (rows, cells). labels: (tables, cells), each i + 2^16 j. wanted: a bit for each sum.
// logs: (TABLED,).
// out: (sums, rows, tables). Matrices that are not symmetric also get x1, x2, y2 and y_logs.
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    matrix_sums(const u64* __restrict__ counts, const u32* __restrict__ labels, int tables, int cells, int levels,
                bool symmetric, u32 wanted, const double* __restrict__ logs, double* out) {
    Arena arena;
    const BlockSums block(arena);
    WideCounter* bins = arena.take<WideCounter>(5 * levels);
    const Histograms matrix{bins, bins + 2 * levels, bins + 3 * levels, bins + 4 * levels, logs};
    fill(bins, 5 * levels * sizeof(WideCounter), 0);
    __syncthreads();

    counts += i64(blockIdx.x / tables) * cells, labels += i64(blockIdx.x % tables) * cells;
    const bool with_rows = !symmetric || Wanted{wanted}.has(X_LOGS);
    CellSums cell_sums = {};
    u64 ahead = threadIdx.x < cells ? counts[threadIdx.x] : 0;
    for (int k = threadIdx.x; k < cells; k += blockDim.x) {
        const u64 count = ahead;
        if (k + blockDim.x < cells) ahead = counts[k + blockDim.x];  // it arrives during this cell's work
        if (!count) continue;
        const int i = labels[k] & 0xffff, j = labels[k] >> 16;
        matrix.sums[i + j].add(count);
        matrix.gaps[max(i, j) - min(i, j)].add(count);
        if (with_rows) {
            matrix.rows[i].add(count);
            (symmetric ? matrix.rows : matrix.columns)[j].add(count);
        }
        add_cell(cell_sums, matrix, count, symmetric, i == j);
    }
    __syncthreads();
    const CellSums totals{block.sum(cell_sums.logs), block.sum(cell_sums.squares), block.most(cell_sums.most)};
    if (threadIdx.x >= WARP) return;

    const Lanes team{WARP};
    Writer write{out + blockIdx.x, gridDim.x};
    write_sums(matrix, team, threadIdx.x == 0 ? totals : CellSums{}, levels, levels, Wanted{wanted}, write);
    if (symmetric) return;
    const Spread x = spread_of(matrix, team, levels, [&](int bin) { return matrix.x(bin); });
    const Spread y = spread_of(matrix, team, levels, [&](int bin) { return matrix.y(bin); });
    write(x.first), write(x.second), write(y.second), write(y.logs);
}
