// Sliding a window over the pairs of a label image.
//
// A thread takes one offset and one column of windows, and slides down a stretch of it. At each step
// it takes out the pairs of the rows that leave, and puts in those of the rows that enter.
// Neighbouring threads read neighbouring labels and write neighbouring results.
#ifndef GPUTEX_WINDOWS_CUH
#define GPUTEX_WINDOWS_CUH

#include "common.cuh"

struct Slide {
    int width, levels;  // of the labels. Those of `levels` and above do not count
    int tall, wide;     // a window
    int down, across;   // the step from window to window
    int rows, columns;  // the windows
    int offsets;
    int stretch;        // the rows of windows that a thread takes
};

// Calls change(low, high, sign) for each pair that enters (1) or leaves (-1), and write(i) when the
// pairs are those of result i of (rows, columns, offsets). steps: (offsets, 2).
template <class Change, class Write>
__device__ void slide(const u16* __restrict__ labels, const Slide& job, const int* __restrict__ steps,
                      Change change, Write write) {
    const i64 thread = i64(blockIdx.x) * blockDim.x + threadIdx.x, line = i64(job.columns) * job.offsets;
    const int own = thread % line, first = thread / line * job.stretch;
    const int dy = steps[own % job.offsets * 2], dx = steps[own % job.offsets * 2 + 1];
    const int tall = max(job.tall - max(dy, -dy), 0), wide = job.wide - max(dx, -dx);
    const i64 corner = i64(max(-dy, 0)) * job.width + i64(own / job.offsets) * job.across + max(-dx, 0);
    const auto row = [&](int y, int sign) {
        const u16 *here = labels + corner + i64(y) * job.width, *there = here + i64(dy) * job.width + dx;
#pragma unroll 2
        for (int k = 0; k < wide; ++k) {
            const int low = min(int(here[k]), int(there[k])), high = max(int(here[k]), int(there[k]));
            if (high < job.levels) change(low, high, sign);
        }
    };
    int top = 0, bottom = 0;  // the rows that are in the window
    for (int y = first; y < min(first + job.stretch, job.rows); ++y) {
        for (; top < min(y * job.down, bottom); ++top) row(top, -1);
        top = y * job.down;
        for (bottom = max(bottom, top); bottom < top + tall; ++bottom) row(bottom, 1);
        write(y * line + own);
    }
}

#endif
