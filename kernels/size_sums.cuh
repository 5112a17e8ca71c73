// The SIZE_SUMS of families.py: those of a matrix of levels by sizes, which one block takes.
//
// The listed sizes come in any order, so they are sorted. Equal items are then a cell of the matrix.
#ifndef GPUTEX_SIZE_SUMS_CUH
#define GPUTEX_SIZE_SUMS_CUH

#include "block_sums.cuh"
#include "counters.cuh"
#include "many_sums.cuh"

// A bitonic network in which every exchange is upward, so the length need not be a power of two.
__device__ inline void sort(u64* items, int count) {
    for (int span = 2; span / 2 < count; span *= 2)
        for (int gap = span / 2; gap; gap /= 2) {
            for (int pair = threadIdx.x;; pair += blockDim.x) {
                const int i = 2 * pair - (pair & (gap - 1)), other = i ^ (2 * gap == span ? span - 1 : gap);
                if (i >= count) break;
                if (other >= count) continue;
                const u64 first = items[i], second = items[other];
                if (first > second) items[i] = second, items[other] = first;
            }
            __syncthreads();
        }
}

// Sorts items that are in global memory, by way of shared memory if they fit.
__device__ inline void sort_list(u64* items, int count, u64* buffer, int buffer_items) {
    if (count < 2) return;
    if (count > buffer_items) return sort(items, count);
    for (int i = threadIdx.x; i < count; i += blockDim.x) buffer[i] = items[i];
    __syncthreads();
    sort(buffer, count);
    for (int i = threadIdx.x; i < count; i += blockDim.x) items[i] = buffer[i];
    __syncthreads();
}

// Returns how many sorted items equal this one but for their last bits, or 0 unless it is the first of them.
__device__ inline u32 equal_items(const u64* items, int count, int first, int bits) {
    const u64 key = items[first] >> bits;
    if (first && items[first - 1] >> bits == key) return 0;
    int last = first, stop = count;
    while (stop - last > 1) {
        const int middle = (last + stop) / 2;
        if (items[middle] >> bits == key) last = middle;
        else stop = middle;
    }
    return stop - first;
}

// Calls visit(level, size, count) for this thread's cells that are not empty, from a size on.
// Most are empty, so it reads several together and comes back to the others.
template <class Visit>
__device__ void each_cell(const SizeMatrix& matrix, int least_size, int listed, Visit visit) {
    constexpr int AT_ONCE = 8;
    const int levels = matrix.levels, cells = matrix.columns * levels;
    for (int first = (least_size - 1) * levels + threadIdx.x; first < cells; first += AT_ONCE * blockDim.x) {
        u32 filled = 0;
#pragma unroll
        for (int k = 0; k < AT_ONCE; ++k) {
            const int cell = first + k * blockDim.x;
            filled |= min(cell < cells ? matrix.cells[cell] : 0, 1u) << k;
        }
        for (; filled; filled &= filled - 1) {
            const u32 cell = first + (__ffs(filled) - 1) * blockDim.x;
            visit(cell % levels + 1, cell / levels + 1, matrix.cells[cell]);
        }
    }
    const u64* items = matrix.list + 1;
    for (int k = threadIdx.x; k < listed; k += blockDim.x)
        if (const u32 count = equal_items(items, listed, k, 0)) visit(items[k] & 0xffff, items[k] >> 16, count);
}

// Shared memory for size_sums.
struct SizeScratch {
    u32* rows;     // a count for each level, at 0
    u32* covered;  // another
    u64* buffer;   // for sorting
    int buffer_items;
};

// A matrix of runs comes without its runs of one. Each voxel is in one run of each of the matrix's
// `run_directions`, so they follow from the histogram. For other matrices, `run_directions` is 0.
__device__ inline void size_sums(const SizeMatrix& matrix, const u32* histogram, int run_directions, double pixels,
                                 const SizeScratch& scratch, const ManySums& block, Writer write) {
    const int levels = matrix.levels, listed = *matrix.list;
    const u64* items = matrix.list + 1;
    u32* rows = scratch.rows;
    sort_list(matrix.list + 1, listed, scratch.buffer, scratch.buffer_items);

    // Levels are i, sizes j, and counts c. Sizes from 2 come first.
    enum { N, ONES, I1, J1, LOW, HIGH, SMALL, LARGE, SMALL_LOW, SMALL_HIGH, LARGE_LOW, LARGE_HIGH };
    enum { I_SQUARES = LARGE_HIGH + 1, SQUARES, LOGS, SUMS };
    double sums[SUMS] = {};
    const auto add_cell = [&](double c, double shrunk, double grown, double i2, double over_i2) {
        sums[SMALL] += shrunk, sums[SMALL_LOW] += shrunk * over_i2, sums[SMALL_HIGH] += shrunk * i2;
        sums[LARGE] += grown, sums[LARGE_LOW] += grown * over_i2, sums[LARGE_HIGH] += grown * i2;
        sums[SQUARES] += c * c, sums[LOGS] += c_log_c(c);
    };
    u64 i1 = 0, j1 = 0;
    each_cell(matrix, 2, listed, [&](u32 level, u32 size, u32 count) {
        atomicAdd(rows + level - 1, count);
        if (run_directions) atomicAdd(scratch.covered + level - 1, count * size);
        j1 += u64(count) * size;
        const double c = count, i2 = level * level, j2 = u64(size) * size;
        add_cell(c, c / j2, c * j2, i2, 1 / i2);
    });
    __syncthreads();

    // Size 1, and the sums of the rows.
    u32 n = 0, ones = 0;
    for (int k = threadIdx.x; k < levels; k += blockDim.x) {
        const u32 count = run_directions ? histogram[k] * run_directions - scratch.covered[k] : matrix.cells[k];
        const u32 in_row = rows[k] += count;
        if (!in_row) continue;
        n += in_row, ones += count, i1 += u64(in_row) * k;
        const double c = count, row = in_row, i2 = (k + 1) * (k + 1), over_i2 = 1 / i2;
        add_cell(c, c, c, i2, over_i2);
        sums[LOW] += row * over_i2, sums[HIGH] += row * i2, sums[I_SQUARES] += row * row;
    }
    sums[N] = n, sums[ONES] = ones, sums[I1] = i1, sums[J1] = j1 + ones;
    block.sum_each(sums);
    write(sums[N]), write(pixels);
#pragma unroll
    for (int k = LOW; k <= LARGE_HIGH; ++k) write(sums[k]);

    // The spreads about the means, and the sums of the columns.
    const double i_mean = sums[I1] / fmax(sums[N], 1.0), j_mean = sums[J1] / fmax(sums[N], 1.0);
    enum { I_SPREAD, J_SPREAD, J_SQUARES };
    double more[3] = {};
    for (int k = threadIdx.x; k < levels; k += blockDim.x) more[I_SPREAD] += rows[k] * (k - i_mean) * (k - i_mean);
    for (int k = threadIdx.x; k < matrix.columns + listed; k += blockDim.x) {
        const int item = k - matrix.columns;
        u32 count = 0;
        if (item >= 0) {
            count = equal_items(items, listed, item, 16);
        } else if (k) {
#pragma unroll 8
            for (int i = 0; i < levels; ++i) count += matrix.cells[k * levels + i];
        }
        const double c = k ? count : sums[ONES], away = (item < 0 ? k + 1 : int(items[item] >> 16)) - j_mean;
        more[J_SPREAD] += c * away * away, more[J_SQUARES] += c * c;
    }
    block.sum_each(more);
    write(more[I_SPREAD]), write(more[J_SPREAD]), write(sums[I_SQUARES]), write(more[J_SQUARES]);
    write(sums[SQUARES]), write(sums[LOGS]);
}

#endif
