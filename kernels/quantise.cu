// Copies each unit's box into the line as levels from 1, with 0 where a voxel does not count.
//
// It also starts the zones: equal voxels that follow one another along x, within one warp, get the
// first of them as their parent. And it starts each voxel in the outline as far from the edge.
#include "units.cuh"

// Returns the first voxel of this one's run along x that is in the warp. The whole warp calls it.
__device__ inline int start_of_run(int i, int level, int width) {
    const int previous = __shfl_up_sync(~0u, level, 1);
    int start = i % WARP == 0 || i % width == 0 || level != previous ? i : 0;
    for (int gap = 1; gap < WARP; gap *= 2) start = max(start, __shfl_up_sync(~0u, start, gap));
    return start;
}

// scales: (results, 4), as in families.py. outline, parents and depths may be null.
template <class T>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    quantise(const i64* __restrict__ table, const Frame frame, const T* __restrict__ pixels,
             const int* __restrict__ regions, const bool* __restrict__ mask, const bool* __restrict__ outline,
             const double* __restrict__ scales, int bins, u16* levels, u32* parents, u32* depths) {
    const Box box = box_of_block(table, frame);
    const double* own = scales + 4 * box.result();
    const double low = own[0], span = own[1] - low;
    const bool has_span = own[1] > low;
    const int top = own[2], whole_warps = (box.size() + WARP - 1) / WARP * WARP;
    each_in_chunk(box, whole_warps, [&](int i) {
        const i64 to = box.first() + i;
        int level = 0;
        if (i < box.size()) {
            const i64 at = box.source(frame, i);
            const auto value = widen(pixels[at]);
            const bool counts = is_within(box, regions, mask, at) && value == value;
            const double bin = has_span ? (value - low) * bins / span : 0;
            if (counts) level = bin > 0 ? (bin < top ? int(bin) + 1 : top) : 1;
            levels[to] = level;
            if (depths) depths[to] = (outline ? is_within(box, regions, outline, at) : counts) ? 1 << 30 : 0;
        }
        if (!parents) return;
        const int start = start_of_run(i, level, box.width);
        if (i < box.size()) parents[to] = start;
    });
}
