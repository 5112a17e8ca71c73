// Everything that a voxel's neighbours tell, for all families in one pass: its pairs, the runs that
// start at it, its dependence, its difference from their mean, and which zone it joins.
//
// A thread takes a voxel, and the L1 cache serves the neighbours. A matrix may be far larger than
// shared memory, so all are counted in global memory, with additions that nothing waits for.
#include "counters.cuh"

// steps: (directions + offsets, 3): one of each two opposite neighbours, and then the pairs' offsets.
// parents may be null.
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    neighbours(const i64* __restrict__ table, const Frame frame, const u16* __restrict__ levels,
               const int* __restrict__ steps, const Layout layout, const Sizes runs, const Sizes dependences,
               u32* parents, u32* words, u64* wides) {
    const Box box = box_of_block(table, frame);
    const Counters counters(words, wides, layout, box.unit);
    levels += box.first();
    const auto level_at = [&](Place at) { return box.holds(at) ? int(levels[box.index(at)]) : 0; };
    each_in_chunk(box, box.size(), [&](int i) {
        const int level = levels[i];
        if (!level) return;
        const Place here = box.place(i);
        atomicAdd(counters.words + level - 1, 1u);

        for (int k = 0; k < layout.offsets; ++k) {
            const int other = level_at(here.moved(steps + 3 * (layout.directions + k)));
            const int matrix = k / (layout.offsets / layout.pair_matrices);
            const int cell = (matrix * layout.levels + min(level, other) - 1) * layout.levels + max(level, other) - 1;
            if (other) atomicAdd(counters.words + layout.pairs + cell, 1u);
        }

        int around = 0, total = 0, equal = 0;
        for (int k = 0; k < layout.directions; ++k) {
            const int* step = steps + 3 * k;
            const int ahead = level_at(here.moved(step)), behind = level_at(here.moved(step, -1));
            around += (ahead > 0) + (behind > 0), total += ahead + behind;
            equal += (ahead == level) + (behind == level);
            if (parents && ahead == level) join(parents + box.first(), i, box.index(here.moved(step)));
            if (!runs.matrices || behind == level) continue;
            int length = 1;
            for (int next = ahead; next == level;) next = level_at(here.moved(step, ++length));
            counters.of(runs, runs.matrices > 1 ? k : 0).add(level, length);
        }
        if (dependences.matrices) counters.of(dependences).add(level, 1 + equal);
        if (!layout.has_tones || !around) return;
        u64* row = counters.wides + (level - 1) * TONE_COLUMNS;
        atomicAdd(row, u64(1));
        if (level * around != total) atomicAdd(row + around, u64(abs(level * around - total)));
    });
}
