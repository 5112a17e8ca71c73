// Where a unit's matrices are counted. plans/families.py lays them out.
//
// A unit has 32-bit counts, which start with its histogram, and 64-bit counts, which start with
// its table of tones. All start at 0.
#ifndef GPUTEX_COUNTERS_CUH
#define GPUTEX_COUNTERS_CUH

#include "units.cuh"

// The table of tones is (levels, 27). Column 0 counts the voxels that have no neighbour. Column n
// sums n |level - the neighbours' mean| over the voxels that have n neighbours.
constexpr int TONE_COLUMNS = 27;

struct Layout {
    int levels, directions;
    int counts32, counts64;                    // how many a unit has
    int pairs, pair_matrices, pair_distances;  // in counts32: (matrices, levels, levels), lower level first
    int has_tones;
};

// Matrices of levels by sizes. A family that is not wanted has none.
struct Sizes {
    int matrices, start, columns;  // in counts32: (matrices, columns, levels)
    int list, capacity;            // in counts64: (matrices, 1 + capacity)
};

// Sizes past the last column are rare, and are listed: first how many, then each one's size and level.
struct SizeMatrix {
    u32* cells;
    u64* list;
    int levels, columns;

    __device__ u32* cell(int level, u32 size) const { return cells + ((size - 1) * levels + level - 1); }

    __device__ void add(int level, u32 size) const {
        if (size <= u32(columns)) atomicAdd(cell(level, size), 1u);
        else list[1 + atomicAdd(list, u64(1))] = u64(size) << 16 | level;
    }
};

struct Counters {
    u32* counts32;
    u64* counts64;
    int levels;

    __device__ Counters(u32* counts32, u64* counts64, const Layout& layout, int unit)
        : counts32(counts32 + i64(unit) * layout.counts32),
          counts64(counts64 + i64(unit) * layout.counts64),
          levels(layout.levels) {}

    __device__ SizeMatrix of(const Sizes& sizes, int k = 0) const {
        return {counts32 + (sizes.start + k * sizes.columns * levels),
                counts64 + (sizes.list + k * (1 + sizes.capacity)), levels, sizes.columns};
    }
};

#endif
