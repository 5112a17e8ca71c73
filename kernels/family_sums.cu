// Reduces every matrix of every unit to the sums that families.py lists, in that order.
// A block takes one matrix. Its threads' shares are fixed, so the results are the same on every run.
#include "first_order.cuh"
#include "pair_sums.cuh"
#include "size_sums.cuh"

// counts, products: shared memory for n, and for n s, of each level.
__device__ inline void tone_sums(const Counters& counters, int directions, u32* counts, double* products,
                                 const ManySums& block, Writer write) {
    const int levels = counters.levels;
    enum { COUNT, PRESENT, S, NS, I1 };
    double sums[5] = {};
    for (int i = threadIdx.x; i < levels; i += blockDim.x) {
        const u64* row = counters.counts64 + i * TONE_COLUMNS;
        const double n = counts[i] = counters.counts32[i] - row[0];
        double s = 0;
#pragma unroll 2
        for (int around = 1; around <= 2 * directions; ++around)
            if (row[around]) s += double(row[around]) / around;
        products[i] = n * s;
        sums[COUNT] += n, sums[PRESENT] += n > 0, sums[S] += s, sums[NS] += n * s, sums[I1] += n * i;
    }
    block.sum_each(sums);  // also the barrier after the counts and products
    write(sums[COUNT]), write(sums[PRESENT]), write(sums[S]), write(sums[NS]);

    enum { SPREAD, PRESENT_SPREAD, GAPS, MIXED };
    double more[4] = {};
    const double mean = sums[I1] / fmax(sums[COUNT], 1.0);
    for (int i = threadIdx.x; i < levels; i += blockDim.x) {
        const double square = (i - mean) * (i - mean);
        if (counts[i]) more[SPREAD] += counts[i] * square, more[PRESENT_SPREAD] += square;
    }

    // Each two levels are taken once, as a level and one of those in the half turn that follows it.
    u64 gaps = 0;
    for (int pair = threadIdx.x; pair < levels * (levels - 1) / 2; pair += blockDim.x) {
        const int i = pair % levels, ahead = i + 1 + pair / levels, j = ahead < levels ? ahead : ahead - levels;
        if (!counts[i] || !counts[j]) continue;
        const u64 first = u64(i + 1) * counts[i], second = u64(j + 1) * counts[j];
        gaps += max(first, second) - min(first, second);
        more[MIXED] += abs(i - j) * (products[i] + products[j]) / (counts[i] + counts[j]);
    }
    more[GAPS] = gaps;
    block.sum_each(more);
    write(more[SPREAD]), write(more[PRESENT_SPREAD]), write(2 * more[GAPS]), write(2 * more[MIXED]);
}

// Returns the lowest of the first `top` levels that has the greatest score.
template <class Score>
__device__ int best_level(int top, const BlockSums& block, double& best, Score score) {
    double own = -1e300, level = -top;
    for (int i = threadIdx.x; i < top; i += blockDim.x)
        if (score(i) > own) own = score(i), level = -i;
    best = block.most(own);
    return 1 - block.most(own == best ? level : -top);
}

__device__ inline void histogram_sums(const u32* counts, int top, double pixels, const BlockSums& block, Writer write) {
    double squares = 0, logs = 0, i1 = 0, most = 0, best;
    for (int i = threadIdx.x; i < top; i += blockDim.x) {
        const double c = counts[i];
        squares += c * c, logs += c_log_c(c), i1 += c * i, most = fmax(most, c);
    }
    write(block.sum(squares)), write(block.sum(logs));
    i1 = block.sum(i1), most = block.most(most);
    write(best_level(top, block, best, [&](int i) { return counts[i] == most ? -fabs(i * pixels - i1) : -1e299; }));
#pragma unroll 1
    for (int sign = 1; sign >= -1; sign -= 2) {
        const int level = best_level(top, block, best, [&](int i) {
            const int before = max(i - 1, 0), after = min(i + 1, top - 1);
            return sign * (double(counts[after]) - counts[before]) / max(after - before, 1);
        });
        write(sign * best), write(level);
    }
}

// The passes of write_statistics over a histogram's levels.
struct LevelPasses {
    const u32* counts;
    int levels;
    const ManySums& block;

    template <class Add>
    __device__ bool add_up(PassSums& sums, Add add) const {
        for (int i = threadIdx.x; i < levels; i += blockDim.x) add(i + 1, counts[i]);
        block.sum_each(sums);
        return true;
    }
};

// totals: shared memory for a count for each level.
__device__ inline void level_statistics(const u32* counts, int levels, u32* totals, const ManySums& block,
                                        Writer write) {
    if (threadIdx.x < WARP) running_totals(counts, levels, totals);
    __syncthreads();
    const u32 count = totals[levels - 1];
    const int level = bin_of_place(totals, levels, sought_place(count)) + 1;
    write_statistics(count, level, LevelPasses{counts, levels, block}, write);
}

// jobs: a unit's matrices, and 2 for its histogram. buffer_items: how many can be sorted in shared memory.
// Each output is (sums, results, matrices), or null if its family is not wanted.
__global__ void __launch_bounds__(MAX_THREADS, 2)
    family_sums(const i64* __restrict__ table, int results, int jobs, int buffer_items, const Layout layout,
                const Sizes runs, const Sizes zones, const Sizes distances, const Sizes dependences,
                const double* __restrict__ scales, u32* counts32, u64* counts64, double* of_pairs, double* of_runs,
                double* of_zones, double* of_distances, double* of_dependences, double* of_tones,
                double* of_histogram, double* of_levels) {
    const int unit = blockIdx.x / jobs, levels = layout.levels;
    const i64 result = Box(table, unit).result();
    const Counters counters(counts32, counts64, layout, unit);
    const u32* histogram = counters.counts32;
    Arena arena;
    const BlockSums block(arena);

    int job = blockIdx.x % jobs;
    Writer write{};
    // Whether the job is among the next so many matrices. If so, `job` is its number among them.
    const auto is_among = [&](int matrices, double* out) {
        if (job >= matrices) {
            job -= matrices;
            return false;
        }
        write = {out + result * matrices + job, i64(results) * matrices};
        return true;
    };
    if (is_among(layout.pair_matrices, of_pairs)) {
        const u32* cells = counters.counts32 + layout.pairs + job * levels * levels;
        return pair_sums(cells, levels, scales[4 * result + 3], block, write);
    }
    const ManySums many(arena);
    u32* by_level = arena.take<u32>(levels);
    if (is_among(layout.has_tones, of_tones))
        return tone_sums(counters, layout.directions, by_level, arena.take<double>(levels), many, write);
    if (is_among(of_levels != nullptr, of_levels)) return level_statistics(histogram, levels, by_level, many, write);

    const SizeScratch scratch{by_level, arena.take<u32>(levels), arena.take<u64>(buffer_items), buffer_items};
    u32 own_pixels = 0;
    for (int i = threadIdx.x; i < levels; i += blockDim.x) {
        own_pixels += histogram[i];
        scratch.rows[i] = scratch.covered[i] = 0;
    }
    const double pixels = block.sum(own_pixels);  // also the barrier after those zeros
    if (is_among(of_histogram != nullptr, of_histogram))
        return histogram_sums(histogram, scales[4 * result + 2], pixels, block, write);

    Sizes sizes = dependences;
    int run_directions = 0;
    if (is_among(runs.matrices, of_runs)) sizes = runs, run_directions = layout.directions / runs.matrices;
    else if (is_among(zones.matrices, of_zones)) sizes = zones;
    else if (is_among(distances.matrices, of_distances)) sizes = distances;
    else is_among(1, of_dependences);
    const double all_pixels = pixels * max(run_directions, 1);
    size_sums(counters.of(sizes, job), histogram, run_directions, all_pixels, scratch, many, write);
}
