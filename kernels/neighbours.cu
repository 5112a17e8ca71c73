// Everything that a voxel's neighbours tell, for all families in one pass: its pairs, the runs that
// start at it, its dependence, its difference from their mean, and which zones it joins.
//
// A thread takes a voxel, and the L1 cache serves the neighbours. It notes which of them are equal
// as a bit for each direction, and then follows only the runs and joins that those bits call for.
//
// A matrix may be far larger than shared memory, so all are counted in global memory, with additions
// that nothing waits for. But in a flat region every voxel would queue for the same few cells. So a
// voxel that equals all its neighbours is only tallied, and its block adds all such voxels at once.
#include "counters.cuh"
#include "trees.cuh"

constexpr int PLANE_DIRECTIONS = 4, VOLUME_DIRECTIONS = 13;

// Returns direction k of families.py, or its opposite, whichever leads to higher voxel numbers:
// (0, 0, 1), and then four rows of three, with x from -1 to 1. The first four lie in a plane.
__device__ inline Place direction(int k) {
    const u32 digits = k + 14;
    return {int(digits / 9) - 1, int(digits / 3 % 3) - 1, int(digits % 3) - 1};
}

__device__ inline Place opposite(Place step) { return {-step.z, -step.y, -step.x}; }

// Calls visit(k) for each direction, unrolled so that its step is a constant.
template <class Visit>
__device__ void each_direction(const Layout& layout, Visit visit) {
#pragma unroll
    for (int k = 0; k < PLANE_DIRECTIONS; ++k) visit(k);
    if (layout.directions == PLANE_DIRECTIONS) return;
#pragma unroll
    for (int k = PLANE_DIRECTIONS; k < VOLUME_DIRECTIONS; ++k) visit(k);
}

// Calls visit(k) for each bit k that is set.
template <class Visit>
__device__ void each_bit(u32 bits, Visit visit) {
    for (; bits; bits &= bits - 1) visit(__ffs(bits) - 1);
}

struct Voxel {
    const Box& box;
    const u16* levels;
    int index;
    Place at;

    // Returns how many times a step can be taken within the box.
    __device__ int steps_left(Place step) const {
        const auto along = [](int step, int at, int side) { return step > 0 ? side - 1 - at : at; };
        int left = 0x7fffffff;
        if (step.z) left = min(left, along(step.z, at.z, box.depth));
        if (step.y) left = min(left, along(step.y, at.y, box.height));
        if (step.x) left = min(left, along(step.x, at.x, box.width));
        return left;
    }

    // Returns the level so many steps away, or 0 outside the box.
    __device__ int level_at(Place step, int times = 1) const {
        return times <= steps_left(step) ? levels[index + times * box.index(step)] : 0;
    }

    // Returns how many voxels in a row have a level, of the COUNT that start so many steps away.
    // They are read together, since reading one by one would wait for memory each time.
    template <int COUNT>
    __device__ int equal_from(Place step, int times, int level) const {
        u32 different = 1 << COUNT;
#pragma unroll
        for (int k = 0; k < COUNT; ++k) different |= u32(level_at(step, times + k) != level) << k;
        return __ffs(different) - 1;
    }

    // Returns the length of a run that starts here and has at least two voxels. Most are short.
    __device__ int run_length(Place step, int level) const {
        constexpr int FEW = 3, MANY = 12;
        int length = 2 + equal_from<FEW>(step, 2, level);
        if (length < 2 + FEW) return length;
        for (int more = MANY; more == MANY; length += more) more = equal_from<MANY>(step, length, level);
        return length;
    }
};

// Returns which of the equal neighbours behind a voxel it must join. Runs along x are one tree each,
// so two runs that touch need only one join, and that is made where they first touch.
__device__ inline u32 needed_joins(u32 equal_behind, bool starts_warp) {
    constexpr u32 LEFT = 1, RIGHT_OF_ROW = 0b001'001'001'001'0, MIDDLE_OF_ROW = RIGHT_OF_ROW << 1;
    const u32 first_of_run = equal_behind & ~(equal_behind >> 1 & (RIGHT_OF_ROW | MIDDLE_OF_ROW));
    if (!(equal_behind & LEFT)) return first_of_run;
    return (first_of_run & RIGHT_OF_ROW) | (starts_warp ? LEFT : 0);  // quantise.cu joined the rest
}

// Returns the counter of a pair of levels, in direction k at the distance that is listed as number d.
__device__ inline u32* pair_cell(const Counters& counters, const Layout& layout, int d, int k, int level, int other) {
    const int matrix = layout.pair_matrices > layout.pair_distances ? d * layout.directions + k : d;
    const int lower = min(level, other) - 1, higher = max(level, other) - 1;
    return counters.counts32 + (layout.pairs + (matrix * layout.levels + lower) * layout.levels + higher);
}

// distances: those of the pairs, in steps. parents may be null.
// The joins wait for memory, so a processor is given one more block than usual.
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS + 1)
    neighbours(const i64* __restrict__ table, const Frame frame, const u16* __restrict__ levels,
               const int* __restrict__ distances, const Layout layout, const Sizes runs, const Sizes dependences,
               u32* parents, u32* counts32, u64* counts64) {
    const Box box = box_of_block(table, frame);
    const Counters counters(counts32, counts64, layout, box.unit);
    const i64 first = box.first();
    levels += first;
    Arena arena;
    u32* histogram = arena.take<u32>(layout.levels);
    u32* flat_voxels = arena.take<u32>(layout.levels);
    fill(histogram, 4 * layout.levels, 0);
    fill(flat_voxels, 4 * layout.levels, 0);
    __syncthreads();

    each_in_chunk(box, box.size(), [&](int i) {
        const int level = levels[i];
        if (!level) return;
        const Voxel voxel{box, levels, i, box.place(i)};
        int around = 0, total = 0;
        u32 equal_ahead = 0, equal_behind = 0;
        each_direction(layout, [&](int k) {
            const int ahead = voxel.level_at(direction(k)), behind = voxel.level_at(opposite(direction(k)));
            around += min(ahead, 1) + min(behind, 1);
            total += ahead + behind;
            if (ahead == level) equal_ahead |= 1 << k;
            if (behind == level) equal_behind |= 1 << k;
        });

        const int equal = __popc(equal_ahead) + __popc(equal_behind);
        const bool is_flat = equal == 2 * layout.directions;
        atomicAdd(histogram + level - 1, 1u);
        if (is_flat) atomicAdd(flat_voxels + level - 1, 1u);
        else if (dependences.matrices) counters.of(dependences).add(level, 1 + equal);
        const int tone = around ? abs(level * around - total) : 1;
        if (layout.has_tones && tone) atomicAdd(counters.counts64 + ((level - 1) * TONE_COLUMNS + around), u64(tone));
#pragma unroll 1
        for (int d = 0; d < layout.pair_distances; ++d) {
            const int distance = distances[d];
            if (is_flat && distance == 1) continue;
            int others[VOLUME_DIRECTIONS];
            each_direction(layout, [&](int k) { others[k] = voxel.level_at(direction(k), distance); });
            each_direction(layout, [&](int k) {
                if (others[k]) atomicAdd(pair_cell(counters, layout, d, k, level, others[k]), 1u);
            });
        }
        if (runs.matrices)  // runs of one are not counted: they are the voxels that are left over
            each_bit(equal_ahead & ~equal_behind, [&](int k) {
                counters.of(runs, runs.matrices > 1 ? k : 0).add(level, voxel.run_length(direction(k), level));
            });
        if (parents)
            each_bit(needed_joins(equal_behind, i % WARP == 0),
                     [&](int k) { join(parents + first, i, i - box.index(direction(k))); });
    });
    __syncthreads();

    for (int level = threadIdx.x + 1; level <= layout.levels; level += blockDim.x) {
        if (histogram[level - 1]) atomicAdd(counters.counts32 + level - 1, histogram[level - 1]);
        const u32 flat = flat_voxels[level - 1];
        if (!flat) continue;
        if (dependences.matrices) atomicAdd(counters.of(dependences).cell(level, 1 + 2 * layout.directions), flat);
        for (int d = 0; d < layout.pair_distances; ++d)
            if (distances[d] == 1)
                for (int k = 0; k < layout.directions; ++k)
                    atomicAdd(pair_cell(counters, layout, d, k, level, level), flat);
    }
}
