// The sums behind the Haralick features of small tiles, from one read of the pixels. Neither the
// labels nor the symmetric matrices leave shared memory.
//
// A block labels one tile. For each offset it counts the pairs, and folds the matrix into the
// histograms of i + j, |i - j| and i. The histograms of several offsets are then turned into the
// sums of sums.py at once, each by a team of a few lanes.
//
// A tile has fewer than 2^16 labels, so all the work on cells is in integers, c log c included.
#include "circles.cuh"
#include "packed.cuh"
#include "sums.cuh"
#include "tile_matrix.cuh"

struct Tile {
    int pitch;         // of the labels' rows: a multiple of 4
    int square_pitch;  // of a Square's rows, or 0 for a Rectangle
    int offsets;
    int together;      // the offsets that are reduced at once: 1, 2 or 4
    int wanted;        // a bit for each sum
};

// What a thread, or a warp, has seen of the triangle's counts. The sum of c log c is that of the
// whole matrix, halved.
struct Seen {
    u64 logs;
    u32 squares, diagonal_squares, most;
};

// One offset's histograms, which are a Matrix of sums.cuh.
struct Histograms {
    static constexpr int LOG_BITS = 42;
    u32 *sums, *gaps, *rows;
    const u64* __restrict__ logs;

    __device__ u32 s(int bin) const { return sums[bin]; }
    __device__ u32 d(int bin) const { return gaps[bin]; }
    __device__ u32 x(int bin) const { return rows[bin]; }
    __device__ u64 c_log_c(u32 count) const { return __ldg(logs + count); }
};

// Stores the first `count` of a run of labels from index `at` on, and masks the rest of their last word.
template <class Label, int RUN>
__device__ void store_labels(u32* words, int at, const u32 (&labels)[RUN], int count, u32 masked) {
    constexpr int BITS = 8 * sizeof(Label), IN_WORD = 32 / BITS;
    if constexpr (RUN == 1) {
        if (count) reinterpret_cast<Label*>(words)[at] = labels[0];
    } else {
#pragma unroll
        for (int first = 0; first < RUN; first += IN_WORD) {
            u32 word = 0;
#pragma unroll
            for (int k = 0; k < IN_WORD; ++k) word += labels[first + k] << k * BITS;
            if (first < count) words[u32(at) / IN_WORD + first / IN_WORD] = word;
        }
#pragma unroll 1
        for (int k = count; k % IN_WORD; ++k) reinterpret_cast<Label*>(words)[at + k] = masked;
    }
}

// Adds the main diagonal to the histograms and to `seen`. Each count there is a cell of twice as much.
template <class Layout>
__device__ void fold_diagonal(const Layout& matrix, Wanted wanted, const Histograms& to, Seen& seen) {
    u32 total = 0;
#pragma unroll 1
    for (int row = threadIdx.x; row < matrix.levels; row += blockDim.x) {
        const u32 count = matrix.take_cell(row, row, 0);
        if (!count) continue;
        atomicAdd(to.sums + 2 * row, count);
        if (wanted.has(X_LOGS)) atomicAdd(to.rows + row, 2 * count);
        total += count;
        seen.logs += to.c_log_c(2 * count) / 2;
        seen.diagonal_squares += count * count;
        seen.most = max(seen.most, 2 * count);
    }
    if (total) atomicAdd(to.gaps, total);
}

// Adds the band after column `first` to the histograms and to `seen`. A thread keeps to one column.
template <class Layout>
__device__ void fold_band(const Layout& matrix, int first, Wanted wanted, const Histograms& to, Seen& seen) {
    constexpr int AHEAD = 4;  // cells that are read before any is used, to overlap the waits
    const int levels = matrix.levels, width_bits = 32 - __clz(min(max(levels / 2, 1), BAND) - 1);
    const int place = 1 + (threadIdx.x & ((1 << width_bits) - 1)), column = first + place;
    const int down = blockDim.x >> width_bits;
    // The middle diagonal is there only once.
    const int rows = 2 * column < levels ? levels : 2 * column == levels ? column : 0;
    u32 upper = 0, total = 0;
#pragma unroll 1
    for (int top = threadIdx.x >> width_bits; top < rows; top += AHEAD * down) {
        u32 labels[AHEAD], others[AHEAD], counts[AHEAD];
#pragma unroll
        for (int k = 0; k < AHEAD; ++k) {
            labels[k] = top + k * down < rows ? top + k * down : top;  // past the end, a cell that is 0 by now
            others[k] = min(labels[k] + column, labels[k] + column - levels);
            counts[k] = matrix.take_cell(labels[k], others[k], place);
        }
        if (!(counts[0] | counts[1] | counts[2] | counts[3])) continue;
#pragma unroll
        for (int k = 0; k < AHEAD; ++k) {
            seen.logs += to.c_log_c(counts[k]);
            seen.squares += counts[k] * counts[k];
            total += counts[k];
            if (others[k] > labels[k]) upper += counts[k];
            atomicAdd(to.sums + labels[k] + others[k], counts[k]);
        }
        if (!wanted.has(X_LOGS) && !wanted.has(C_MAX)) continue;
#pragma unroll
        for (int k = 0; k < AHEAD; ++k) {
            if (!counts[k]) continue;
            seen.most = max(seen.most, counts[k]);
            if (!wanted.has(X_LOGS)) continue;
            atomicAdd(to.rows + labels[k], counts[k]);
            atomicAdd(to.rows + others[k], counts[k]);
        }
    }
    if (upper) atomicAdd(to.gaps + column, upper);
    if (total > upper) atomicAdd(to.gaps + levels - column, total - upper);
}

// The block counts one offset's pairs and folds them, which leaves the counters at 0. Returns this
// warp's share of the cells. The counters must be 0, and the labels there, since the last barrier.
template <class Layout>
__device__ Seen count_and_fold(const Layout& matrix, const u32* labels, int length, int shift, Wanted wanted,
                               const Histograms& to) {
    Seen seen = {};
#pragma unroll 1
    for (int first = 0;; first += BAND) {
        const bool has_more = __syncthreads_or(matrix.count(labels, length, shift, first));
        if (first == 0) fold_diagonal(matrix, wanted, to, seen);
        fold_band(matrix, first, wanted, to, seen);
        if (!has_more) break;
        __syncthreads();
    }
    return {warp_sum(seen.logs), warp_sum(seen.squares), warp_sum(seen.diagonal_squares),
            wanted.has(C_MAX) ? warp_max(seen.most) : 0};
}

// Returns the blocks for a processor. Floats, and CUDA 12, need more registers not to spill.
template <class Rule>
__device__ constexpr int min_blocks() {
#if __CUDACC_VER_MAJOR__ == 12
    return 2;
#else
    return sizeof(typename Rule::Pixel) > 2 ? 2 : Rule::BLOCKS;
#endif
}

// shifts: (offsets,). logs: c log c of every count below 2^17. out: (sums, tiles, offsets).
template <class Rule>
__global__ void __launch_bounds__(MAX_THREADS, min_blocks<Rule>())
    haralick(LABELLING_ARGUMENTS(typename Rule::Pixel), const Tile job, const int* __restrict__ shifts,
             const u64* __restrict__ logs, double* out) {
    Arena arena;
    const Rule rule(LABELLING_INPUTS, shape, arena);
    const Wanted wanted{u32(job.wanted)};
    const bool is_square = job.square_pitch > 0;
    const int levels = shape.size, length = shape.label_rows() * job.pitch, warps = blockDim.x / WARP;
    const int label_words = is_square ? length / 4 + 1 : length / 2;
    const int cells = is_square ? (levels + 1) * job.square_pitch : levels * Rectangle::PITCH + 1;
    const int bins = (wanted.has(X_LOGS) ? 4 : 3) * levels;  // of one offset's histograms
    u32* labels = arena.take<u32>(label_words);
    u32* counters = arena.take<u32>(cells + job.together * bins);
    Seen* seen_by_warps = arena.take<Seen>(job.together * warps);
    const auto histograms = [&](int slot) {
        u32* first = counters + cells + slot * bins;
        return Histograms{first, first + 2 * levels, first + 3 * levels, logs};
    };
    const u32 masked = is_square ? levels : 0xffff;
    fill(labels, 4 * label_words, masked * (is_square ? 0x01010101 : 0x00010001));
    fill(counters, 4 * (cells + job.together * bins), 0);
    __syncthreads();

    rule.label(Patch(shape), masked, [&](int y, int x, const u32 (&found)[Rule::RUN], int count) {
        if (is_square) store_labels<Square::Label>(labels, y * job.pitch + x, found, count, masked);
        else store_labels<Rectangle::Label>(labels, y * job.pitch + x, found, count, masked);
    });
    __syncthreads();

    const Lanes team{min(WARP, int(blockDim.x) / job.together)};
    const int own = threadIdx.x / team.size();  // the slot that this thread's team reduces
#pragma unroll 1
    for (int k = 0; k < job.offsets; ++k) {
        const int slot = k & (job.together - 1);
        const auto count_in = [&](const auto matrix) {
            return count_and_fold(matrix, labels, length, shifts[k], wanted, histograms(slot));
        };
        const Seen seen =
            is_square ? count_in(Square{counters, levels, job.square_pitch}) : count_in(Rectangle{counters, levels});
        if (threadIdx.x % WARP == 0) seen_by_warps[slot * warps + threadIdx.x / WARP] = seen;
        __syncthreads();
        const bool is_last = slot + 1 == job.together || k + 1 == job.offsets;
        if (!is_last || own >= job.together) continue;

        // Warps that have no team go on to count the next offset, and wait for these before they fold.
        const Seen part = own <= slot && team.rank() < warps ? seen_by_warps[own * warps + team.rank()] : Seen{};
        const CellSums cell_sums{part.logs * (2 * step_of(Histograms::LOG_BITS)),
                                 double(2 * u64(part.squares) + 4 * u64(part.diagonal_squares)), double(part.most)};
        double* next = out + i64(blockIdx.x) * job.offsets + k - slot + own;
        const auto write = [&](double value) {
            if (team.rank() == 0 && own <= slot) *next = value;
            next += i64(shape.tiles) * job.offsets;
        };
        write_sums(histograms(own), team, cell_sums, levels, levels, wanted, write);
        if (k + 1 == job.offsets) break;
        __syncwarp();
#pragma unroll 1
        for (int bin = team.rank(); bin < bins; bin += team.size()) histograms(own).sums[bin] = 0;
    }
}
