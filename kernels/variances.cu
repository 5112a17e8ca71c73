// For each riu2 label of each tile: its pixels, and the sum of the variances of their circles.
// A variance is rounded to a whole number of up to 52 bits, whose halves are added apart. So no
// sum overflows, and none depends on the order of adding.
#include "circles.cuh"

// scales: (units,). out: (units, 3, size), starting at 0.
template <class T>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    variances(LABELLING_ARGUMENTS(T), const double* __restrict__ scales, u64* out) {
    const Inputs<T> in LABELLING_INPUTS;
    const Points points(in);
    const Patch patch(shape, patches);
    const int n = points.count(), slots = 3 * shape.size;
    const double scale = scales[patch.unit];
    u64* sums = Arena().take<u64>(slots * blockDim.y);
    fill(sums, 8 * slots * blockDim.y, 0);
    sums += slots * threadIdx.y;
    __syncthreads();
    each_pixel(in, shape, patch, [&](int, int, const T* centre, bool counts) {
        if (!counts) return;
        double total = 0, squares = 0;
        u32 bits = 0;
        for (int p = 0; p < n; ++p) {
            const auto difference = points.sample(centre, p, *centre);
            const double sample = double(difference) * scale;
            bits |= u32(difference >= 0) << p;
            total += sample, squares += sample * sample;
        }
        const double mean = total / n, steps = rint(squares / n - mean * mean);
        u64* own = sums + ones_code(bits, n);
        atomicAdd(own, u64(1));
        if (!(steps > 0 && steps < double(u64(1) << 53))) return;
        atomicAdd(own + shape.size, u64(steps) >> 26);
        atomicAdd(own + 2 * shape.size, u64(steps) % (1 << 26));
    });
    __syncthreads();
    for (int k = threadIdx.x; k < slots; k += blockDim.x)
        if (sums[k]) atomicAdd(out + i64(patch.unit) * slots + k, sums[k]);
}
