// The sums of sums.py for every window of a label image, from one pass over the pairs.
//
// Each thread has histograms of its own, and corrects the sums of c log c and c^2 by what each changed
// count adds. The threads' histograms are interleaved, so that they use different banks. c log c is in
// fixed point and never drifts. Histograms that are too long to share a launch get one each.
#include "moments.cuh"

// What a launch slides: the linear sums, the histograms of i + j and |i - j|, the cells of the
// matrix's triangle, and the histogram of both labels.
enum Part { MOMENTS = 1, DIAGONALS = 2, CELLS = 4, LABELS = 8 };

constexpr int SLIDING_THREADS = 4 * WARP;  // the most in a block

// Returns the part that gives a sum.
__device__ constexpr int part_of(int sum) {
    if (sum == S_LOGS || sum == D_LOGS) return DIAGONALS;
    if (sum == C_LOGS || sum == C_SQUARES) return CELLS;
    return sum == X_LOGS ? LABELS : MOMENTS;
}

// One thread's histogram, and its sum of c log c.
template <class Counter, class Index>
struct Histogram {
    Counter* counters;
    Index first, stride;
    const i64* gains;
    i64 logs = 0;

    __device__ u32 count(int bin) const { return counters[first + bin * stride]; }

    // Adds a pair to a bin that holds `before`, or takes it out. Returns the greater of the two counts.
    __device__ u32 change(int bin, u32 before, const Pair& pair, int sign) {
        const u32 after = before + sign * pair.counts, greater = sign > 0 ? after : before;
        counters[first + bin * stride] = after;
        const u32 bytes = greater * (pair.counts ? 8 : 0);  // the gain at 0 is 0
        logs += sign * *reinterpret_cast<const i64*>(reinterpret_cast<const u8*>(gains) + bytes);
        return greater;
    }
};

// The histograms of a launch's parts.
template <int PARTS, class Counter, class Index>
struct Histograms {
    Histogram<Counter, Index> sums, gaps, cells, labels;
    int pairs = 0, off_diagonal = 0;
    i64 reached = 0;  // the sum of 1 + 2 + ... + c over the triangle, with the diagonal twice

    __device__ Histograms(const Histogram<Counter, Index>& all, int levels)
        : sums(all), gaps(all), cells(all), labels(all) {
        gaps.first += 2 * levels * all.stride;
        if (PARTS & DIAGONALS) cells.first += 3 * levels * all.stride;
    }

    __device__ void change(const Pair (&batch)[BATCH], int sign) {
        int reached_now = 0;
#pragma unroll
        for (const Pair& pair : batch) {
            const int sum = pair.sum(), gap = pair.gap(), cell = u32(pair.high * pair.high + pair.high) / 2 + pair.low;
            // All are read before any is written, so that the reads overlap.
            const u32 of_sum = PARTS & DIAGONALS ? sums.count(sum) : 0;
            const u32 of_gap = PARTS & DIAGONALS ? gaps.count(gap) : 0;
            const u32 of_cell = PARTS & CELLS ? cells.count(cell) : 0;
            if (PARTS & DIAGONALS) {
                sums.change(sum, of_sum, pair, sign);
                gaps.change(gap, of_gap, pair, sign);
            }
            if (PARTS & CELLS) {
                const int is_off = min(gap, 1);
                reached_now += cells.change(cell, of_cell, pair, sign) * (2 * pair.counts - is_off);
                pairs += sign * pair.counts, off_diagonal += sign * is_off;
            }
            if (PARTS & LABELS) {
                labels.change(pair.low, labels.count(pair.low), pair, sign);
                labels.change(pair.high, labels.count(pair.high), pair, sign);
            }
        }
        reached += sign * reached_now;
    }

    // A count of the triangle is two cells of the matrix, or on the diagonal one of twice the count.
    __device__ void write_to(double (&values)[SUMS], double log_step) const {
        values[S_LOGS] = sums.logs * log_step;
        values[D_LOGS] = gaps.logs * log_step;
        values[X_LOGS] = labels.logs * log_step;
        values[C_LOGS] = 2 * (cells.logs * log_step + (pairs - off_diagonal));
        values[C_SQUARES] = 4 * reached - 2 * (2 * pairs - off_diagonal);
    }
};

// wanted: a bit for each sum. shortfalls: see Moments. bins: of all a thread's histograms.
// gains: what c log c gains on reaching each count up to `most`, in steps of `log_step`.
// spare: (bins, threads of the grid) zeros for the histograms, or null to keep them in shared memory.
// out: (wanted sums, rows, columns, offsets), of which the parts' are written.
template <class Counter, int PARTS>
__global__ void __launch_bounds__(SLIDING_THREADS, 3)
    sliding(const u16* __restrict__ labels, const Slide job, const int* __restrict__ steps, u32 wanted,
            const i64* __restrict__ shortfalls, int bins, int most, const i64* __restrict__ gains,
            double log_step, Counter* spare, double* out) {
    const auto slide_with = [&](Counter* counters, auto first, auto stride, const i64* gains) {
        Moments moments{shortfalls, job.levels, Wanted{wanted}};
        Histograms<PARTS, Counter, decltype(stride)> histograms({counters, first, stride, gains}, job.levels);
        const auto change = [&](const Pair (&batch)[BATCH], int sign) {
            if (PARTS & MOMENTS) moments.change(batch, sign);
            histograms.change(batch, sign);
            if (PARTS & MOMENTS) moments.change_rare(batch, sign);
        };
        slide(labels, job, steps, change, [&](i64 i) {
            double values[SUMS] = {};
            if (PARTS & MOMENTS) moments.write_to(values);
            histograms.write_to(values, log_step);
            double* next = out + i;
#pragma unroll
            for (int sum = 0; sum < SUMS; ++sum) {
                if (!Wanted{wanted}.has(sum)) continue;
                if (PARTS & part_of(sum)) *next = values[sum];
                next += i64(job.rows) * job.columns * job.offsets;
            }
        });
    };
    if (PARTS != MOMENTS && spare)
        return slide_with(spare, i64(blockIdx.x) * blockDim.x + threadIdx.x, i64(gridDim.x) * blockDim.x, gains);

    Arena arena;
    if constexpr (sizeof(Counter) == 1 && PARTS != MOMENTS) {
        i64* copy = arena.take<i64>(most + 1);  // the gains of so few counts fit in shared memory
        for (int count = threadIdx.x; count <= most; count += blockDim.x) copy[count] = gains[count];
        gains = copy;
    }
    Counter* shared = arena.take<Counter>(bins * blockDim.x);
    fill(shared, bins * blockDim.x * sizeof(Counter), 0);
    __syncthreads();
    // Narrow counters that share a word belong to different warps, so a warp's lanes do not collide.
    const int sharing = min(int(4 / sizeof(Counter)), int(blockDim.x / WARP)), warp = threadIdx.x / WARP;
    const int first = (warp / sharing * WARP + threadIdx.x % WARP) * sharing + warp % sharing;
    slide_with(shared, first, int(blockDim.x), gains);
}
