// The one reduction of a co-occurrence matrix to the sums of sums.py.
//
// Its caller has been over the cells, and has the histograms of i + j, |i - j| and i at hand. A team
// of threads shares out their bins and adds up the results in a fixed order.
//
// A `Team` has this thread's rank(), its size(), and the sum(value) and most(value) over its threads.
// A `Matrix` has the histograms s(bin), d(bin) and x(bin), and c_log_c(count) with LOG_BITS after the point.
#ifndef GPUTEX_SUMS_CUH
#define GPUTEX_SUMS_CUH

#include "common.cuh"

// The sums of a symmetric matrix, in the order of KERNEL_SUMS in sums.py.
constexpr int WEIGHTS = 7;
enum Sum { PAIRS, S1, S2, S3, S4, S_LOGS, D_LOGS, X_LOGS, C_LOGS, C_SQUARES, C_MAX, WEIGHTED };
constexpr int SUMS = WEIGHTED + WEIGHTS;

// Returns the step of fixed-point numbers with so many bits after the point.
__device__ constexpr double step_of(int bits) { return 1.0 / (1ll << bits); }

// A set of sums, with a bit for each.
struct Wanted {
    u32 bits = ~0u;

    __device__ bool has(int sum) const { return bits >> sum & 1; }
};

// Some neighbouring lanes of a warp, as a Team. All the warp's lanes must call it together.
struct Lanes {
    static constexpr int FEWEST = 8;
    int lanes;  // a power of two

    __device__ int rank() const { return threadIdx.x & (lanes - 1); }
    __device__ int size() const { return lanes; }

    template <class T>
    __device__ T sum(T value) const {
#pragma unroll
        for (int gap = WARP / 2; gap; gap /= 2)
            if (gap < FEWEST || gap < lanes) value += __shfl_xor_sync(~0u, value, gap);
        return value;
    }

    __device__ double most(double value) const {
#pragma unroll 1
        for (int gap = lanes / 2; gap; gap /= 2) value = fmax(value, __shfl_xor_sync(~0u, value, gap));
        return value;
    }
};

// One thread's share of the sums over the cells: of c log c, of c^2, and the greatest c.
struct CellSums {
    double logs, squares, most;
};

// Adds a count to the sums over the cells. Of a symmetric matrix, a count of the triangle is two
// cells, or on the main diagonal one cell of twice the count.
template <class Matrix>
__device__ void add_cell(CellSums& sums, const Matrix& matrix, u64 count, bool symmetric, bool on_diagonal) {
    const u64 cell = symmetric && on_diagonal ? 2 * count : count;
    const double times = symmetric && !on_diagonal ? 2 : 1, value = cell;
    sums.logs += times * step_of(Matrix::LOG_BITS) * matrix.c_log_c(cell);
    sums.squares += times * value * value;
    sums.most = fmax(sums.most, value);
}

// Returns a weight of difference_weights in sums.py. `span` is the matrix's own number of levels.
__device__ inline double difference_weight(int which, double gap, double span) {
    switch (which) {
        case 0: return gap;
        case 1: return gap * gap;
        case 2: return 1 / (1 + gap * gap);
        case 3: return 1 / (1 + gap);
        case 4: return span * span / (span * span + gap * gap);
        case 5: return span / (span + gap);
        default: return gap > 0 ? 1 / (gap * gap) : 0;
    }
}

// Of the values in a histogram: their number, their sum, the sums of the powers of their distances
// from their mean, and the sum of c log c over the bins.
struct Spread {
    double total, first, second, third, fourth, logs;
};

template <class Matrix, class Team, class Histogram>
__device__ Spread spread_of(const Matrix& matrix, const Team& team, int bins, Histogram histogram) {
    decltype(histogram(0)) own_total = 0, own_first = 0;
#pragma unroll 1
    for (int bin = team.rank(); bin < bins; bin += team.size()) {
        const auto count = histogram(bin);
        own_total += count, own_first += count * bin;
    }
    const double total = team.sum(own_total), first = team.sum(own_first), mean = first / fmax(total, 1.0);
    double second = 0, third = 0, fourth = 0;
    decltype(matrix.c_log_c(0)) logs = 0;
#pragma unroll 1
    for (int bin = team.rank(); bin < bins; bin += team.size()) {
        const auto count = histogram(bin);
        if (!count) continue;
        logs += matrix.c_log_c(count);
        const double away = bin - mean, square = count * away * away;
        second += square, third += square * away, fourth += square * away * away;
    }
    return {total, first, team.sum(second), team.sum(third), team.sum(fourth),
            team.sum(logs) * step_of(Matrix::LOG_BITS)};
}

// Calls write(value) for each sum in order, on every thread. A sum that is not wanted may be 0.
template <class Matrix, class Team, class Write>
__device__ void write_sums(const Matrix& matrix, const Team& team, const CellSums& cells, int levels, double span,
                           Wanted wanted, Write& write) {
    const Spread s = spread_of(matrix, team, 2 * levels - 1, [&](int bin) { return matrix.s(bin); });
    write(s.total), write(s.first), write(s.second), write(s.third), write(s.fourth), write(s.logs);

    double weighted[WEIGHTS] = {};
    decltype(matrix.c_log_c(0)) d_logs = 0, x_logs = 0;
#pragma unroll 1
    for (int bin = team.rank(); bin < levels; bin += team.size()) {
        if (wanted.has(X_LOGS)) x_logs += matrix.c_log_c(matrix.x(bin));
        const auto count = matrix.d(bin);
        if (!count) continue;
        d_logs += matrix.c_log_c(count);
        const double pairs = count, gap = bin;
#pragma unroll
        for (int w = 0; w < WEIGHTS; ++w)
            if (wanted.has(WEIGHTED + w)) weighted[w] += pairs * difference_weight(w, gap, span);
    }
    write(team.sum(d_logs) * step_of(Matrix::LOG_BITS));
    write(wanted.has(X_LOGS) ? team.sum(x_logs) * step_of(Matrix::LOG_BITS) : 0);
    write(team.sum(cells.logs)), write(team.sum(cells.squares));
    write(wanted.has(C_MAX) ? team.most(cells.most) : 0);
#pragma unroll
    for (int w = 0; w < WEIGHTS; ++w) write(wanted.has(WEIGHTED + w) ? team.sum(weighted[w]) : 0);
}

#endif
