// Copies each unit's box into the line as levels from 1, with 0 where a voxel does not count.
// It also starts each voxel as a zone of its own, and as far from the edge if it is in the outline.
#include "units.cuh"

// scales: (units, 4), as in families.py. outline, parents and depths may be null.
template <class T>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    quantise(const i64* __restrict__ table, const Frame frame, const T* __restrict__ pixels,
             const int* __restrict__ regions, const bool* __restrict__ mask, const bool* __restrict__ outline,
             const double* __restrict__ scales, int bins, u16* levels, u32* parents, u32* depths) {
    const Box box = box_of_block(table, frame);
    const double* own = scales + 4 * i64(box.unit);
    const double low = own[0], high = own[1], top = own[2];
    each_in_chunk(box, box.size(), [&](int i) {
        const i64 at = box.source(frame, i), to = box.first() + i;
        const double value = widen(pixels[at]);
        const bool counts = is_within(box, regions, mask, at) && value == value;
        const double bin = high > low ? (value - low) * bins / (high - low) : 0;
        levels[to] = counts ? u32(fmin(fmax(bin, 0.0), top - 1)) + 1 : 0;
        if (parents) parents[to] = i;
        if (depths) depths[to] = (outline ? is_within(box, regions, outline, at) : counts) ? 1 << 30 : 0;
    });
}
