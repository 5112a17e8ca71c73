// The first-order sums of families.py, of each unit's values and of its levels. A block takes one.
//
// Nothing is sorted. The values on either side of each percentile are found a byte at a time: a pass
// counts the next byte of the values that start as the one sought does. Two more passes add up.
#include "block_sums.cuh"
#include "units.cuh"

constexpr int MARKS = 7;
[[maybe_unused]] constexpr int SOUGHT = 2 * MARKS;

// Percentile k of 0, 10, 25, 50, 75, 90 and 100, as hundredths of a place among so many sorted values.
__device__ inline u64 hundredths(int k, u32 count) {
    return u64(max(count, 1u) - 1) * (0x645a4b32190a00 >> 8 * k & 255);
}

// read(i) gives the value of a voxel that counts.
template <class Read>
__device__ void describe(const u16* levels, int size, Read read, Writer write) {
    using T = decltype(read(0));
    Arena arena;
    const BlockSums block(arena);
    u32* counts = arena.take<u32>(SOUGHT * 256);
    u64* starts = arena.take<u64>(SOUGHT);
    const auto each_value = [&](auto visit) {
        for (int i = threadIdx.x; i < size; i += blockDim.x)
            if (levels[i]) visit(read(i));
    };
    u32 count = 0;
    for (int i = threadIdx.x; i < size; i += blockDim.x) count += levels[i] > 0;
    count = block.sum(count);

    const int own = threadIdx.x;  // the first threads each keep the place of one value that is sought
    u32 place = own < SOUGHT ? (hundredths(own / 2, count) + 99 * (own % 2)) / 100 : 0;
    if (own < SOUGHT) starts[own] = 0;
    for (int shift = 8 * sizeof(T) - 8; shift >= 0; shift -= 8) {
        fill(counts, 4 * SOUGHT * 256, 0);
        __syncthreads();
        each_value([&](T value) {
            const u64 start = rank_of(value) >> shift;
#pragma unroll 1
            for (int k = 0; k < SOUGHT; ++k)
                if (start >> 8 == starts[k]) {  // the later ones that start alike share these counts
                    atomicAdd(counts + 256 * k + start % 256, 1u);
                    break;
                }
        });
        __syncthreads();
        u64 longer = 0;
        if (own < SOUGHT) {
            int first = 0, byte = 0;
            while (starts[first] != starts[own]) ++first;
            for (; byte < 255 && place >= counts[256 * first + byte]; ++byte) place -= counts[256 * first + byte];
            longer = starts[own] << 8 | byte;
        }
        __syncthreads();
        if (own < SOUGHT) starts[own] = longer;
    }
    __syncthreads();

    const auto mark = [&](int k) {
        const double lower = of_rank(starts[2 * k], T()), upper = of_rank(starts[2 * k + 1], T());
        return lower == upper ? lower : lower + (upper - lower) * (hundredths(k, count) % 100 / 100.0);
    };
#pragma unroll 1
    for (int k = 0; k < MARKS; ++k) write(mark(k));
    const double p10 = mark(1), median = mark(3), p90 = mark(5);

    double above = 0, from_median = 0, squares = 0, kept = 0, kept_above = 0;
    each_value([&](T pixel) {
        const double value = widen(pixel);
        above += value - median, from_median += fabs(value - median), squares += value * value;
        if (value >= p10 && value <= p90) kept += 1, kept_above += value - median;
    });
    kept = block.sum(kept);
    const double mean = median + block.sum(above) / max(count, 1u);
    const double robust_mean = median + block.sum(kept_above) / fmax(kept, 1.0);
    write(count), write(mean), write(block.sum(squares));

    double m2 = 0, m3 = 0, m4 = 0, from_mean = 0, from_robust = 0;
    each_value([&](T pixel) {
        const double value = widen(pixel), away = value - mean, square = away * away;
        m2 += square, m3 += square * away, m4 += square * square, from_mean += fabs(away);
        if (value >= p10 && value <= p90) from_robust += fabs(value - robust_mean);
    });
    write(block.sum(m2)), write(block.sum(m3)), write(block.sum(m4));
    write(block.sum(from_mean)), write(block.sum(from_median)), write(kept), write(block.sum(from_robust));
}

// Two blocks for each unit. Each output is (sums, units).
template <class T>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    statistics(const i64* __restrict__ table, const Frame frame, const T* __restrict__ pixels,
               const u16* __restrict__ levels, double* of_values, double* of_levels) {
    const Box box(table, blockIdx.x / 2);
    levels += box.first();
    if (blockIdx.x % 2)
        describe(levels, box.size(), [&](int i) { return levels[i]; }, {of_levels + box.unit, frame.units});
    else
        describe(levels, box.size(), [&](int i) { return pixels[box.source(frame, i)]; },
                 {of_values + box.unit, frame.units});
}
