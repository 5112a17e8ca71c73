// For each riu2 label of each tile: its pixels, and the sum of the variances of their circles.
//
// A variance is rounded to a whole number of up to 53 bits, whose halves are added apart. So no
// sum overflows, and none depends on the order of adding. Shared memory adds only 32 bits at a time
// without retrying, so a team keeps each sum as a word and a count of the times that it wrapped round.
#include "circles.cuh"

struct WideCounter {
    u32 low, wraps;

    __device__ void add(u32 amount) {
        if (atomicAdd(&low, amount) + amount < amount) atomicAdd(&wraps, 1u);
    }

    __device__ u64 value() const { return u64(wraps) << 32 | low; }
};

// scales: (units,). out: (units, 3, size), starting at 0.
template <class T>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    variances(LABELLING_ARGUMENTS(T), const double* __restrict__ scales, u64* out) {
    constexpr int N = GROUP<T> < 4 ? GROUP<T> : 4;  // each pixel's two sums take four registers
    const Inputs<T> in LABELLING_INPUTS;
    const Points points(in);
    const Patch patch(shape, patches);
    const int n = points.count(), slots = 3 * shape.size;
    const double scale = scales[patch.unit];
    WideCounter* sums = Arena().take<WideCounter>(slots * blockDim.y);
    fill(sums, 8 * slots * blockDim.y, 0);
    sums += slots * threadIdx.y;
    __syncthreads();

    each_group<N>(in, shape, patch, [&](int, int, const auto& group) {
        double totals[N] = {}, squares[N] = {};
        u32 below[N] = {};
        points.each_sample(group, [&](int k, auto difference) {
            const double sample = double(difference) * scale;
            below[k] = push_below(below[k], difference);
            totals[k] += sample;
            squares[k] += sample * sample;
        });
        group.each([&](int k) {
            if (!group.counts(k)) return;
            const double mean = totals[k] / n, steps = rint(squares[k] / n - mean * mean);
            WideCounter* own = sums + ones_code(below[k], n);
            atomicAdd(&own->low, 1u);  // a patch has too few pixels for this to wrap
            if (!(steps > 0 && steps < double(u64(1) << 53))) return;
            own[shape.size].add(u64(steps) >> 26);
            own[2 * shape.size].add(u64(steps) % (1 << 26));
        });
    });
    __syncthreads();

    for (int k = threadIdx.x; k < slots; k += blockDim.x)
        if (sums[k].value()) atomicAdd(out + i64(patch.unit) * slots + k, sums[k].value());
}
