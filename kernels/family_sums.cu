// Reduces every matrix of every unit to the sums that families.py lists, in that order.
// A block takes one matrix. Its threads' shares are fixed, so the results are the same on every run.
#include "counters.cuh"
#include "pair_sums.cuh"

// A bitonic network in which every exchange is upward, so the length need not be a power of two.
__device__ inline void sort(u64* items, int count) {
    for (int span = 2; span / 2 < count; span *= 2)
        for (int gap = span / 2; gap; gap /= 2) {
            for (int i = threadIdx.x; i < count; i += blockDim.x) {
                const int other = i ^ (2 * gap == span ? span - 1 : gap);
                if (other <= i || other >= count || items[i] <= items[other]) continue;
                const u64 item = items[i];
                items[i] = items[other], items[other] = item;
            }
            __syncthreads();
        }
}

// How many sorted items, from this one on, are equal but for their last bits; 0 unless it is the first.
__device__ inline u32 equal_items(const u64* items, int count, int first, int bits) {
    if (first && items[first - 1] >> bits == items[first] >> bits) return 0;
    int stop = first + 1;
    while (stop < count && items[stop] >> bits == items[first] >> bits) ++stop;
    return stop - first;
}

// rows: shared memory for a count for each level, at 0.
__device__ inline void size_sums(const SizeMatrix& matrix, bool has_list, double pixels, u32* rows,
                                 const BlockSums& block, Writer write) {
    const int levels = matrix.levels, dense = matrix.columns * levels, listed = has_list ? *matrix.list : 0;
    u64* items = matrix.list + 1;
    sort(items, listed);
    double n = 0, j1 = 0, low = 0, high = 0, small = 0, large = 0, squares = 0, logs = 0;
    double small_low = 0, small_high = 0, large_low = 0, large_high = 0;
    for (int k = threadIdx.x; k < dense + listed; k += blockDim.x) {
        const u32 count = k < dense ? matrix.cells[k] : equal_items(items, listed, k - dense, 0);
        if (!count) continue;
        const int level = k < dense ? k % levels + 1 : items[k - dense] & 0xffff;
        const double c = count, j = k < dense ? k / levels + 1 : int(items[k - dense] >> 16);
        const double i2 = level * level, shrunk = c / (j * j), grown = c * (j * j);
        atomicAdd(rows + level - 1, count);
        n += c, j1 += c * j, low += c / i2, high += c * i2, small += shrunk, large += grown;
        small_low += shrunk / i2, small_high += shrunk * i2, large_low += grown / i2, large_high += grown * i2;
        squares += c * c, logs += c_log_c(c);
    }
    write(n = block.sum(n)), write(pixels);
    write(block.sum(low)), write(block.sum(high)), write(block.sum(small)), write(block.sum(large));
    write(block.sum(small_low)), write(block.sum(small_high));
    write(block.sum(large_low)), write(block.sum(large_high));

    double i1 = 0, i_spread = 0, i_squares = 0, j_spread = 0, j_squares = 0;
    for (int k = threadIdx.x; k < levels; k += blockDim.x) i1 += double(rows[k]) * k;
    const double i_mean = block.sum(i1) / fmax(n, 1.0), j_mean = block.sum(j1) / fmax(n, 1.0);
    for (int k = threadIdx.x; k < levels; k += blockDim.x) {
        const double c = rows[k];
        i_spread += c * (k - i_mean) * (k - i_mean), i_squares += c * c;
    }
    for (int k = threadIdx.x; k < matrix.columns + listed; k += blockDim.x) {
        const int item = k - matrix.columns;
        u32 count = item < 0 ? 0 : equal_items(items, listed, item, 16);
        for (int i = 0; item < 0 && i < levels; ++i) count += matrix.cells[k * levels + i];
        const double c = count, away = (item < 0 ? k + 1 : int(items[item] >> 16)) - j_mean;
        j_spread += c * away * away, j_squares += c * c;
    }
    write(block.sum(i_spread)), write(block.sum(j_spread));
    write(block.sum(i_squares)), write(block.sum(j_squares));
    write(block.sum(squares)), write(block.sum(logs));
}

// products: shared memory for n s of each level.
__device__ inline void tone_sums(const u64* table, int levels, double* products, const BlockSums& block, Writer write) {
    double count = 0, present = 0, s_total = 0, ns = 0, i1 = 0;
    for (int i = threadIdx.x; i < levels; i += blockDim.x) {
        const double n = table[i * TONE_COLUMNS];
        double s = 0;
#pragma unroll 1
        for (int around = 1; around < TONE_COLUMNS; ++around) s += double(table[i * TONE_COLUMNS + around]) / around;
        count += n, present += n > 0, s_total += s, ns += products[i] = n * s, i1 += n * i;
    }
    write(count = block.sum(count)), write(block.sum(present)), write(block.sum(s_total)), write(block.sum(ns));
    const double mean = block.sum(i1) / fmax(count, 1.0);
    double spread = 0, present_spread = 0, gaps = 0, mixed = 0;
    for (int i = threadIdx.x; i < levels; i += blockDim.x) {
        const double n = table[i * TONE_COLUMNS];
        if (n == 0) continue;
        spread += n * (i - mean) * (i - mean), present_spread += (i - mean) * (i - mean);
        for (int j = 0; j < levels; ++j) {
            const double other = table[j * TONE_COLUMNS];
            if (other == 0) continue;
            gaps += fabs((i + 1) * n - (j + 1) * other);
            mixed += abs(i - j) * (products[i] + products[j]) / (n + other);
        }
    }
    write(block.sum(spread)), write(block.sum(present_spread)), write(block.sum(gaps)), write(block.sum(mixed));
}

// The lowest of the first `top` levels that has the greatest score.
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

// Each output is (sums, units, matrices), or null if its family is not wanted. `jobs` are a unit's matrices.
__global__ void __launch_bounds__(MAX_THREADS, 2)
    family_sums(int units, int jobs, const Layout layout, const Sizes runs, const Sizes zones,
                const Sizes distances, const Sizes dependences, const double* __restrict__ scales, u32* words,
                u64* wides, double* of_pairs, double* of_runs, double* of_zones, double* of_distances,
                double* of_dependences, double* of_tones, double* of_levels) {
    const int unit = blockIdx.x / jobs, levels = layout.levels;
    const Counters counters(words, wides, layout, unit);
    Arena arena;
    const BlockSums block(arena);
    double* room = arena.take<double>(levels);
    fill(room, 8 * levels, 0);
    double pixels = 0;
    for (int i = threadIdx.x; i < levels; i += blockDim.x) pixels += counters.words[i];
    pixels = block.sum(pixels);

    int job = blockIdx.x % jobs;
    Writer write{};
    // Whether the job is among the next so many matrices. If so, `job` is its number among them.
    const auto is_among = [&](int matrices, double* out) {
        if (job >= matrices) return job -= matrices, false;
        return write = {out + i64(unit) * matrices + job, i64(units) * matrices}, true;
    };
    if (is_among(layout.pair_matrices, of_pairs)) {
        const u32* cells = counters.words + layout.pairs + job * levels * levels;
        return pair_sums(cells, levels, scales[4 * i64(unit) + 3], block, write);
    }
    if (is_among(layout.has_tones, of_tones)) return tone_sums(counters.wides, levels, room, block, write);
    if (is_among(of_levels != nullptr, of_levels))
        return histogram_sums(counters.words, scales[4 * i64(unit) + 2], pixels, block, write);
    Sizes sizes = dependences;
    if (is_among(runs.matrices, of_runs)) sizes = runs, pixels *= layout.directions / runs.matrices;
    else if (is_among(zones.matrices, of_zones)) sizes = zones;
    else if (is_among(distances.matrices, of_distances)) sizes = distances;
    else is_among(1, of_dependences);
    size_sums(counters.of(sizes, job), sizes.room, pixels, reinterpret_cast<u32*>(room), block, write);
}
