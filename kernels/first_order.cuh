// The STATISTICS of families.py, of values that come one by one or as a histogram.
//
// Nothing is sorted: the percentiles are looked up in running totals of counts. Two passes then add
// up, the first about the median and the second about the mean.
#ifndef GPUTEX_FIRST_ORDER_CUH
#define GPUTEX_FIRST_ORDER_CUH

#include "block_sums.cuh"
#include "many_sums.cuh"

constexpr int PERCENTILES = 7;
constexpr int SOUGHT = 2 * PERCENTILES;  // the values on either side of each percentile
constexpr int PASS_SUMS = 5;             // that each of the two passes adds up

// Returns percentile k of 0, 10, 25, 50, 75, 90 and 100, as hundredths of a place among sorted values.
__device__ inline u64 hundredths(int k, u32 count) {
    return u64(max(count, 1u) - 1) * (0x645a4b32190a00 >> 8 * k & 255);
}

// Returns the place among the sorted values of the one that this lane seeks. Spare lanes seek the last.
__device__ inline u32 sought_place(u32 count) {
    const int sought = min(int(threadIdx.x % WARP), SOUGHT - 1);
    return (hundredths(sought / 2, count) + 99 * (sought % 2)) / 100;
}

// One whole warp writes the running totals of some counts. The two arrays may be the same.
__device__ inline void running_totals(const u32* counts, int bins, u32* totals) {
    const int lane = threadIdx.x % WARP, each = (bins + WARP - 1) / WARP;
    const int start = lane * each, stop = min(start + each, bins);
    u32 own = 0;
    for (int bin = start; bin < stop; ++bin) own += counts[bin];
    u32 total = own;
    for (int gap = 1; gap < WARP; gap *= 2) {
        const u32 before = __shfl_up_sync(~0u, total, gap);
        if (lane >= gap) total += before;
    }
    total -= own;
    for (int bin = start; bin < stop; ++bin) totals[bin] = total += counts[bin];
}

// Returns the bin that holds a place, from the bins' running totals. If all are empty, it is the last.
__device__ inline int bin_of_place(const u32* totals, int bins, u32 place) {
    int low = 0, high = bins - 1;
    while (low < high) {
        const int middle = (low + high) / 2;
        if (totals[middle] > place) high = middle;
        else low = middle + 1;
    }
    return low;
}

using PassSums = double[PASS_SUMS];

// found: the value at this lane's sought_place.
// passes.add_up(sums, add) calls add(value, weight) for this thread's values, and then turns its sums
// into those of all threads. If it cannot yet, it returns false, and nothing is written.
template <class Passes>
__device__ void write_statistics(u32 count, double found, Passes passes, Writer write) {
    const int k = min(int(threadIdx.x % WARP), PERCENTILES - 1);
    const double lower = __shfl_sync(~0u, found, 2 * k), upper = __shfl_sync(~0u, found, 2 * k + 1);
    const double percentile = lower == upper ? lower : lower + (upper - lower) * (hundredths(k, count) % 100 / 100.0);
    const double p10 = __shfl_sync(~0u, percentile, 1), median = __shfl_sync(~0u, percentile, 3);
    const double p90 = __shfl_sync(~0u, percentile, 5);

    enum { ABOVE, FROM_MEDIAN, SQUARES, ROBUST_COUNT, ROBUST_ABOVE };
    PassSums first = {};
    const auto add_first = [&](double value, double weight) {
        const double above = weight * (value - median);
        first[ABOVE] += above;
        first[FROM_MEDIAN] += fabs(above);
        first[SQUARES] += weight * (value * value);
        if (value >= p10 && value <= p90) first[ROBUST_COUNT] += weight, first[ROBUST_ABOVE] += above;
    };
    if (!passes.add_up(first, add_first)) return;
    const double mean = median + first[ABOVE] / max(count, 1u);
    const double robust_mean = median + first[ROBUST_ABOVE] / fmax(first[ROBUST_COUNT], 1.0);

    enum { M2, M3, M4, FROM_MEAN, FROM_ROBUST };
    PassSums second = {};
    const auto add_second = [&](double value, double weight) {
        const double away = value - mean, square = away * away, weighted = weight * square;
        second[M2] += weighted;
        second[M3] += weighted * away;
        second[M4] += weighted * square;
        second[FROM_MEAN] += weight * fabs(away);
        if (value >= p10 && value <= p90) second[FROM_ROBUST] += weight * fabs(value - robust_mean);
    };
    if (!passes.add_up(second, add_second)) return;

#pragma unroll
    for (int lane = 0; lane < PERCENTILES; ++lane) write(__shfl_sync(~0u, percentile, lane));
    write(count), write(mean), write(first[SQUARES]);
    write(second[M2]), write(second[M3]), write(second[M4]);
    write(second[FROM_MEAN]), write(first[FROM_MEDIAN]);
    write(first[ROBUST_COUNT]), write(second[FROM_ROBUST]);
}

#endif
