// From trees of voxels to the matrices of zones, in two launches.
//
// In the first, each run along x adds its length and its least depth to its tree's root. In the
// second, each root counts its zone.
#include "counters.cuh"

// areas start at 0. areas or depths may be null, if that family is not wanted.
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    zones(const i64* __restrict__ table, const Frame frame, const u16* __restrict__ levels, bool is_second,
          const Layout layout, const Sizes by_area, const Sizes by_depth, u32* parents, u32* areas,
          u32* depths, u32* words, u64* wides) {
    const Box box = box_of_block(table, frame);
    const Counters counters(words, wides, layout, box.unit);
    const i64 first = box.first();
    levels += first, parents += first;
    each_in_chunk(box, box.size(), [&](int i) {
        const int level = levels[i], x = i % box.width;
        if (!level) return;
        if (is_second) {
            if (parents[i] != u32(i)) return;
            if (areas) counters.of(by_area).add(level, areas[first + i]);
            if (depths) counters.of(by_depth).add(level, depths[first + i]);
        } else if (x == 0 || levels[i - 1] != level) {
            u32 length = 0, least = ~0u;
            for (; x + length < u32(box.width) && levels[i + length] == level; ++length)
                if (depths) least = min(least, depths[first + i + length]);
            const u32 root = root_of(parents, i);
            if (areas) atomicAdd(areas + first + root, length);
            if (depths) atomicMin(depths + first + root, least);
        }
    });
}
