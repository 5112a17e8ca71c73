// The sums behind the Haralick features of small tiles, from one read of the pixels. Neither the
// labels nor the symmetric matrices leave shared memory.
//
// A block labels one tile. For each offset it counts the pairs, then folds the matrix into the
// histograms of i + j, |i - j| and i, and one warp turns those into the sums of sums.py.
//
// The matrix's triangle is stored as a rectangle: column c holds the diagonal |i - j| = c and,
// below it, the diagonal levels - c. One lane walks down each column. A matrix of more than 32
// columns is counted 32 columns at a time, stopping when no pair lies further out.
//
// Finding a pair's place there takes most of the time. So a matrix of few levels is counted as it
// is, a square with a spare row and column for the masked labels, and only read as that rectangle.
#include "circles.cuh"
#include "packed.cuh"
#include "sums.cuh"

constexpr int PITCH = WARP + 1;  // spreads each diagonal's cells over all banks

// What a thread, or a warp, has seen of the triangle's cells.
struct Cells {
    double logs;
    u32 squares, diagonal_squares, most;
};

struct Marginals {
    u32 *s, *d, *x;
};

__device__ inline u32 take(u32& counter) {
    const u32 count = counter;
    counter = 0;
    return count;
}

// The two layouts. `count` sees to the 32 columns from `first`, and returns whether there are later
// ones. From sm_80 on, the lanes that add 1 to the same cell do so in one step. `take_cell` gives a
// cell's count and leaves 0; `other` is its second label.
struct Rectangle {
    u32* counters;
    int levels;

    __device__ bool count(const u16* labels, int shift, int length, int first) const {
        const u32 spare = PITCH - 1;  // a cell of no column, for the pairs that do not count
        int furthest = 0;
#pragma unroll 4
        for (int i = threadIdx.x; i < length; i += blockDim.x) {
            const int low = min(int(labels[i]), int(labels[i + shift]));
            const int high = max(int(labels[i]), int(labels[i + shift]));
            const int gap = high - low, column = min(gap, levels - gap) - first;  // at most 0 if masked
            furthest = max(furthest, column);
            const bool counts = high < levels && u32(column) < WARP;
            atomicAdd(counters + (counts ? (2 * gap <= levels ? low : high) * PITCH + column : spare), 1u);
        }
        return furthest >= WARP;
    }

    __device__ int rows(int) const { return levels; }
    __device__ u32 take_cell(int row, int) const { return take(counters[row * PITCH + threadIdx.x % WARP]); }
};

struct Square {
    static constexpr int MOST_LEVELS = 64;
    u32* counters;
    int levels;

    __device__ int pitch() const { return (levels + 1) | 1; }  // odd, to spread a column over the banks

    __device__ bool count(const u16* labels, int shift, int length, int first) const {
        if (first == 0) {
            const u16 *next = labels + threadIdx.x, *end = labels + length;
#pragma unroll 4
            for (; next < end; next += blockDim.x) atomicAdd(counters + next[0] * pitch() + next[shift], 1u);
        }
        return 2 * (first + WARP) <= levels;
    }

    // The middle diagonal is there only once.
    __device__ int rows(int column) const {
        return 2 * column < levels ? levels : 2 * column == levels ? column : 0;
    }

    // On the main diagonal the second is the same cell, which is 0 by then.
    __device__ u32 take_cell(int row, int other) const {
        const u32 count = take(counters[row * pitch() + other]);
        return count + take(counters[other * pitch() + row]);
    }
};

// Adds the counted columns to the marginals and to `seen`, and leaves the counters at 0.
template <class Layout>
__device__ void fold_columns(const Layout& matrix, int first, bool with_x,
                             const double* __restrict__ c_log_c, Marginals to, Cells& seen) {
    const int levels = matrix.levels, column = first + threadIdx.x % WARP, rows = matrix.rows(column);
    u32 upper = 0, lower = 0, squares = 0, most = 0;
#pragma unroll 2
    for (int row = threadIdx.x / WARP; row < rows; row += blockDim.x / WARP) {
        const bool is_upper = row + column < levels;
        const int other = is_upper ? row + column : row + column - levels;
        const u32 count = matrix.take_cell(row, other);
        if (!count) continue;
        (is_upper ? upper : lower) += count;
        atomicAdd(to.s + row + other, count);
        if (with_x) atomicAdd(to.x + row, count), atomicAdd(to.x + other, count);
        seen.logs += c_log_c[count];
        squares += count * count;
        most = max(most, count);
    }
    if (upper) atomicAdd(to.d + column, upper);
    if (lower) atomicAdd(to.d + levels - column, lower);
    seen.squares += squares;
    if (column == 0) seen.diagonal_squares += squares;
    seen.most = max(seen.most, column == 0 ? 2 * most : most);
}

// One warp writes a matrix's sums, `stride` apart, and leaves the marginals at 0.
__device__ inline void write_sums(Marginals from, const Cells* warps, int levels,
                                  const double* __restrict__ c_log_c,
                                  const double* __restrict__ weights, double* out, i64 stride) {
    const int lane = threadIdx.x;
    const auto write = [&](int sum, double value) {
        if (lane == 0) out[sum * stride] = value;
    };
    u32 pairs = 0, s1 = 0;
#pragma unroll 1
    for (int s = lane; s < 2 * levels - 1; s += WARP) pairs += from.s[s], s1 += s * from.s[s];
    write(PAIRS, pairs = warp_sum(pairs));
    write(S1, s1 = warp_sum(s1));

    const double mean = double(s1) / max(pairs, 1u);
    double s2 = 0, s3 = 0, s4 = 0, s_logs = 0;
#pragma unroll 1
    for (int s = lane; s < 2 * levels - 1; s += WARP) {
        const double away = s - mean, square = from.s[s] * away * away;
        s2 += square, s3 += square * away, s4 += square * away * away;
        s_logs += c_log_c[from.s[s]];
        from.s[s] = 0;
    }
    write(S2, warp_sum(s2)), write(S3, warp_sum(s3)), write(S4, warp_sum(s4));
    write(S_LOGS, warp_sum(s_logs));

    const u32 on_diagonal = lane == 0 ? from.d[0] : 0;
    double weighted[WEIGHTS] = {}, d_logs = 0, x_logs = 0;
#pragma unroll 1
    for (int k = lane; k < levels; k += WARP) {
#pragma unroll
        for (int w = 0; w < WEIGHTS; ++w) weighted[w] += from.d[k] * weights[w * levels + k];
        d_logs += c_log_c[from.d[k]], x_logs += c_log_c[from.x[k]];
        from.d[k] = from.x[k] = 0;
    }
#pragma unroll
    for (int w = 0; w < WEIGHTS; ++w) write(WEIGHTED + w, warp_sum(weighted[w]));
    write(D_LOGS, warp_sum(d_logs)), write(X_LOGS, warp_sum(x_logs));

    // A cell of the triangle is two cells of the matrix, or on the diagonal one of twice the count.
    double logs = on_diagonal, squares = 0;
    u32 most = 0;
#pragma unroll 1
    for (int w = 0; w < int(blockDim.x) / WARP; ++w) {
        logs += warps[w].logs;
        squares += double(warps[w].squares) + warps[w].diagonal_squares;
        most = max(most, warps[w].most);
    }
    write(C_LOGS, 2 * logs), write(C_SQUARES, 2 * squares), write(C_MAX, most);
}

// A tile has fewer than 2^16 labels. They are kept in rows of `pitch`, a multiple of 16, whose spare
// ends are masked, so that an offset is just a shift along the whole array.
// shifts: (offsets,). c_log_c: (2^17,). weights: (WEIGHTS, size). out: (sums, tiles, offsets).
template <class Rule>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    haralick(LABELLING_ARGUMENTS(typename Rule::Pixel), int pitch, const int* __restrict__ shifts,
             int offsets, bool with_x, const double* __restrict__ c_log_c,
             const double* __restrict__ weights, double* out) {
    Arena arena;
    const Rule rule(LABELLING_INPUTS, shape, arena);
    const int levels = shape.size, area = shape.label_rows() * pitch;
    u16* labels = arena.take<u16>(area);
    const bool is_square = levels <= Square::MOST_LEVELS;
    const int cells = is_square ? (levels + 1) * Square{nullptr, levels}.pitch() : PITCH * levels;
    u32* counters = arena.take<u32>(cells + 4 * levels);
    const Marginals marginals{counters + cells, counters + cells + 2 * levels, counters + cells + 3 * levels};
    Cells* warps = arena.take<Cells>(MAX_THREADS / WARP);
    const u32 masked = is_square ? levels : 0xffff;
    fill(labels, 2 * area, masked << 16 | masked);
    fill(counters, 4 * (cells + 4 * levels), 0);
    __syncthreads();

    rule.label(Patch(shape), masked, [&](int y, int x, const u32 (&found)[Rule::RUN], int count) {
        if constexpr (Rule::RUN == 1) {
            if (count) labels[y * pitch + x] = found[0];
        } else {
            const auto two = [&](int k) {
                return (k < count ? found[k] : masked) | (k + 1 < count ? found[k + 1] : masked) << 16;
            };
            uint4* to = reinterpret_cast<uint4*>(labels + y * pitch + x);
            to[0] = make_uint4(two(0), two(2), two(4), two(6));
            to[1] = make_uint4(two(8), two(10), two(12), two(14));
        }
    });

    for (int k = 0; k < offsets; ++k) {
        Cells seen = {};
        const auto count_and_fold = [&](const auto matrix) {
            bool more = true;
            for (int first = 0; more; first += WARP) {
                if (first > 0 || k == 0) __syncthreads();  // the labels are there, the counters at 0
                more = __syncthreads_or(matrix.count(labels, shifts[k], area - shifts[k], first));
                fold_columns(matrix, first, with_x, c_log_c, marginals, seen);
            }
        };
        if (is_square) count_and_fold(Square{counters, levels});
        else count_and_fold(Rectangle{counters, levels});
        seen = {warp_sum(seen.logs), warp_sum(seen.squares), seen.diagonal_squares, warp_max(seen.most)};
        if (threadIdx.x % WARP == 0) warps[threadIdx.x / WARP] = seen;
        __syncthreads();
        if (threadIdx.x < WARP)  // meanwhile the other warps count the next offset
            write_sums(marginals, warps, levels, c_log_c, weights, out + i64(blockIdx.x) * offsets + k,
                       i64(shape.tiles) * offsets);
    }
}
