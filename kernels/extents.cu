// Each unit's least and greatest finite value that counts.
#include "extent.cuh"
#include "units.cuh"

// out: (units, 2), starting at 0: each unit's extent, in the form that extent.cuh gives.
template <class T>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    extents(const i64* __restrict__ table, const Frame frame, const T* __restrict__ pixels,
            const int* __restrict__ regions, const bool* __restrict__ mask, u64* out) {
    const Box box = box_of_block(table, frame);
    Extent<T> extent;
    each_in_chunk(box, box.size(), [&](int i) {
        const i64 at = box.source(frame, i);
        extent.add(pixels[at], is_within(box, regions, mask, at));
    });
    extent.store(out + 2 * i64(box.unit), out + 2 * i64(box.unit) + 1);
}
