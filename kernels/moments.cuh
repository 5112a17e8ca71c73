// The sums of a sliding window that are linear in its matrix: the pairs, the powers of i + j, and the
// weights of |i - j|. They slide as whole numbers, so they do not depend on where the sliding began.
#ifndef GPUTEX_MOMENTS_CUH
#define GPUTEX_MOMENTS_CUH

#include "sums.cuh"
#include "windows.cuh"

// The first two weights are the gap and its square. The others are fractions, from a table.
constexpr int FRACTIONS = WEIGHTS - 2, FIRST_FRACTION = WEIGHTED + 2;
constexpr int FRACTION_BITS = 40;  // of WEIGHT_UNIT in grid.py

struct Moments {
    const i64* __restrict__ shortfalls;  // (FRACTIONS, levels): each weight less that of the gap 0
    int levels;
    Wanted wanted;
    int pairs = 0, s1 = 0, d1 = 0;
    i64 s2 = 0, s3 = 0, s4 = 0, d2 = 0, fractions[FRACTIONS] = {};

    // A pair that does not count has a sum and a gap of 0, and so adds nothing.
    __device__ void change(const Pair (&batch)[BATCH], int sign) {
        int squares = 0, cubes = 0, gap_squares = 0;
#pragma unroll
        for (const Pair& pair : batch) {
            const int s = pair.sum(), square = s * s;
            pairs += sign * pair.counts, s1 += sign * s, d1 += sign * pair.gap();
            squares += square, cubes += square * s, gap_squares += pair.gap() * pair.gap();
            s4 += i64(sign * square) * square;
        }
        s2 += sign * squares, s3 += sign * cubes, d2 += sign * gap_squares;
        change_fraction(0, batch, sign);
    }

    // The fractions after the first are seldom wanted.
    __device__ bool wants_rare() const { return wanted.bits >> (FIRST_FRACTION + 1); }

    __device__ void change_rare(const Pair (&batch)[BATCH], int sign) {
        if (!wants_rare()) return;
#pragma unroll
        for (int w = 1; w < FRACTIONS; ++w) change_fraction(w, batch, sign);
    }

    __device__ void change_fraction(int w, const Pair (&batch)[BATCH], int sign) {
        i64 total = 0;
#pragma unroll
        for (const Pair& pair : batch) total += __ldg(shortfalls + w * levels + u32(pair.gap()));
        fractions[w] += sign * total;
    }

    // Sets at least the wanted sums.
    __device__ void write_to(double (&values)[SUMS]) const {
        values[PAIRS] = pairs, values[S1] = s1, values[WEIGHTED + 1] = d2;
        if (wanted.has(WEIGHTED)) values[WEIGHTED] = d1;
#pragma unroll
        for (int w = 0; w < FRACTIONS; ++w) {
            const i64 at_no_gap = difference_weight(2 + w, 0, 1) / step_of(FRACTION_BITS);
            if (w == 0 || wants_rare())
                values[FIRST_FRACTION + w] = (fractions[w] + pairs * at_no_gap) * step_of(FRACTION_BITS);
        }
        if (!wanted.has(S2) && !wanted.has(S3) && !wanted.has(S4)) return;

        // Raw sums would cancel in a nearly flat window, so they first move, exactly, to the whole
        // number nearest the mean. That is Horner's scheme, in which wrapping round is harmless.
        const double share = 1 / double(max(pairs, 1));
        const u32 whole = s1 * share + 0.5;
        u64 moved[5] = {u64(pairs), u64(s1), u64(s2), u64(s3), u64(s4)};
#pragma unroll
        for (int done = 0; done < 4; ++done)
#pragma unroll
            for (int k = 4; k > done; --k) moved[k] -= whole * moved[k - 1];
        const double t1 = i64(moved[1]), t2 = i64(moved[2]), t3 = i64(moved[3]), t4 = i64(moved[4]);
        const double rest = t1 * share, central = t2 - rest * t1, both = t2 + central;
        values[S2] = central;
        values[S3] = t3 - rest * (both + central);
        values[S4] = t4 - rest * (4 * t3 - 3 * rest * both);
    }
};

#endif
