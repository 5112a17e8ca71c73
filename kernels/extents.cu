// Each unit's least and greatest finite value that counts.
#include "units.cuh"

// out: (units, 2), starting at 0: the inverted rank of the least as a double, and the rank of the greatest.
template <class T>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    extents(const i64* __restrict__ table, const Frame frame, const T* __restrict__ pixels,
            const int* __restrict__ regions, const bool* __restrict__ mask, u64* out) {
    const Box box = box_of_block(table, frame);
    u64 least = 0, most = 0;
    each_in_chunk(box, box.size(), [&](int i) {
        const i64 at = box.source(frame, i);
        const double value = widen(pixels[at]);
        if (!is_within(box, regions, mask, at) || value - value != 0) return;
        least = max(least, ~rank_of(value)), most = max(most, rank_of(value));
    });
    least = warp_max(least), most = warp_max(most);
    if (threadIdx.x % WARP || !most) return;
    atomicMax(out + 2 * i64(box.unit), least);
    atomicMax(out + 2 * i64(box.unit) + 1, most);
}
