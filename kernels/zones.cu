// From trees of voxels to the matrices of zones, in two launches.
//
// In the first, each run along x adds its length and its least depth to its tree's root. A run is
// cut where a warp ends, so that no thread walks far. In the second, each root counts its zone.
#include "counters.cuh"
#include "trees.cuh"

// areas start at 0. areas or depths may be null, if that family is not wanted.
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    zones(const i64* __restrict__ table, const Frame frame, const u16* __restrict__ levels, bool is_second,
          const Layout layout, const Sizes by_area, const Sizes by_depth, u32* parents, u32* areas,
          u32* depths, u32* counts32, u64* counts64) {
    const Box box = box_of_block(table, frame);
    const Counters counters(counts32, counts64, layout, box.unit);
    const i64 first = box.first();
    levels += first, parents += first;
    each_in_chunk(box, box.size(), [&](int i) {
        const int level = levels[i];
        if (!level) return;
        if (is_second) {
            if (parents[i] != u32(i)) return;
            if (areas) counters.of(by_area).add(level, areas[first + i]);
            if (depths) counters.of(by_depth).add(level, depths[first + i]);
            return;
        }
        const int x = i % box.width, lane = i % WARP;
        if (x && lane && levels[i - 1] == level) return;
        const int longest = min(box.width - x, WARP - lane);
        int length = 0;
        u32 least = ~0u;  // other threads may lower a root's depth meanwhile, but only to one in this zone
        for (; length < longest && levels[i + length] == level; ++length)
            if (depths) least = min(least, depths[first + i + length]);
        const u32 root = root_of(parents, i);
        if (areas) atomicAdd(areas + first + root, u32(length));
        if (depths) atomicMin(depths + first + root, least);
    });
}
