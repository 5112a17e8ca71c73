// Where a unit's matrices are counted. plans/families.py lays them out.
//
// A unit has 32-bit `words`, which start with its histogram, and 64-bit `wides`. All start at 0.
#ifndef GPUTEX_COUNTERS_CUH
#define GPUTEX_COUNTERS_CUH

#include "units.cuh"

constexpr int TONE_COLUMNS = 27;

struct Layout {
    int levels, directions;
    int words, wides;                   // for a unit
    int pairs, pair_matrices, offsets;  // (matrices, levels, levels), by the lower level first
    int has_tones;  // wides: (levels, 27). The pixels; then by their neighbours n, the sum of n |level - mean|
};

// Matrices of levels by sizes. A family that is not wanted has none.
struct Sizes {
    int matrices, start, columns;  // words: (matrices, columns, levels)
    int list, room;                // wides: (matrices, 1 + room). The length, and the items of greater size
};

struct SizeMatrix {
    u32* cells;
    u64* list;
    int levels, columns;

    __device__ void add(int level, u32 size) const {
        if (size <= u32(columns)) atomicAdd(cells + (size - 1) * levels + level - 1, 1u);
        else list[1 + atomicAdd(list, u64(1))] = u64(size) << 16 | level;
    }
};

struct Counters {
    u32* words;
    u64* wides;
    int levels;

    __device__ Counters(u32* words, u64* wides, const Layout& layout, int unit)
        : words(words + i64(unit) * layout.words), wides(wides + i64(unit) * layout.wides), levels(layout.levels) {}

    __device__ SizeMatrix of(const Sizes& sizes, int k = 0) const {
        return {words + sizes.start + k * sizes.columns * levels, wides + sizes.list + k * (1 + sizes.room),
                levels, sizes.columns};
    }
};

// Zones are trees of voxels, in which a parent has a lower number than its child. Parents only ever
// fall, so threads may shorten and join trees side by side.
__device__ inline u32 root_of(u32* parents, u32 voxel) {
    const volatile u32* fresh = parents;
    for (u32 parent; (parent = fresh[voxel]) != voxel;) {
        const u32 above = fresh[parent];
        if (above != parent) atomicMin(parents + voxel, above);
        voxel = above;
    }
    return voxel;
}

__device__ inline void join(u32* parents, u32 a, u32 b) {
    while ((a = root_of(parents, a)) != (b = root_of(parents, b))) {
        const u32 child = max(a, b);
        b = min(a, b);
        a = atomicMin(parents + child, b);
        if (a == child) return;  // otherwise it had just got a parent, which must be joined too
    }
}

#endif
