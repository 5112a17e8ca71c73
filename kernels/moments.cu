// The sums that are linear in the matrix, for every window: its pairs, the powers of i + j, and the
// weights of |i - j|. They slide as whole numbers, so they do not depend on where the sliding began.
#include "sums.cuh"
#include "windows.cuh"

// weights: (levels, count) whole numbers, in steps of `fractions`: (count,).
// out: (5 + count, rows, columns, offsets): the pairs, s1 to s4, and the weighted sums.
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    moments(const u16* __restrict__ labels, const Slide job, const int* __restrict__ steps, int count,
            const i64* __restrict__ weights, const double* __restrict__ fractions, double* out) {
    const i64 stride = i64(job.rows) * job.columns * job.offsets;
    i64 powers[5] = {}, weighted[WEIGHTS] = {};
    const auto change = [&](int low, int high, int sign) {
        const int s = low + high, square = s * s;
        powers[0] += sign, powers[1] += sign * s, powers[2] += sign * square, powers[3] += sign * s * square;
        powers[4] += i64(sign * square) * square;
#pragma unroll
        for (int w = 0; w < WEIGHTS; ++w)
            if (w < count) weighted[w] += sign * weights[(high - low) * count + w];
    };
    slide(labels, job, steps, change, [&](i64 i) {
        // Raw sums would cancel in a nearly flat window, so they first move, exactly, to the whole
        // number nearest the mean. That is Horner's scheme, in which wrapping round is harmless.
        const double share = 1 / fmax(double(powers[0]), 1.0);
        const u32 whole = powers[1] * share + 0.5;
        u64 moved[5] = {u64(powers[0]), u64(powers[1]), u64(powers[2]), u64(powers[3]), u64(powers[4])};
#pragma unroll
        for (int done = 0; done < 4; ++done)
#pragma unroll
            for (int k = 4; k > done; --k) moved[k] -= whole * moved[k - 1];
        const double t1 = i64(moved[1]), t2 = i64(moved[2]), t3 = i64(moved[3]), t4 = i64(moved[4]);
        const double rest = t1 * share, s2 = t2 - rest * t1, both = t2 + s2;
        out[PAIRS * stride + i] = powers[0], out[S1 * stride + i] = powers[1], out[S2 * stride + i] = s2;
        out[S3 * stride + i] = t3 - rest * (both + s2);
        out[S4 * stride + i] = t4 - rest * (4 * t3 - 3 * rest * both);
#pragma unroll
        for (int w = 0; w < WEIGHTS; ++w)
            if (w < count) out[(S4 + 1 + w) * stride + i] = weighted[w] * fractions[w];
    });
}
