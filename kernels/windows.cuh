// Sliding a window over the pairs of a label image.
//
// A thread takes one offset and one column of windows, and slides down a stretch of it. At each step
// it takes out the pairs of the rows that leave, and puts in those of the rows that enter.
// Neighbouring threads read neighbouring labels and write neighbouring results.
//
// Pairs come a few at a time and with no branches, so that their waits for memory overlap.
#ifndef GPUTEX_WINDOWS_CUH
#define GPUTEX_WINDOWS_CUH

#include "common.cuh"

constexpr int BATCH = 5;  // which divides the usual window

struct Slide {
    int width, levels;  // of the labels. Those of `levels` and above do not count
    int tall, wide;     // a window
    int down, across;   // the step from window to window
    int rows, columns;  // the windows
    int offsets;
    int stretch;        // the rows of windows that a thread takes
};

// A pair's labels, and 1. All three are 0 if it does not count.
struct Pair {
    int low, high, counts;

    __device__ int sum() const { return low + high; }
    __device__ int gap() const { return high - low; }
};

// Reads a column of windows' pairs, row after row, one batch ahead of their use.
struct Reader {
    const u16 *here, *there;
    int firsts[BATCH], seconds[BATCH];

    __device__ Reader(const u16* here, const u16* there) : here(here), there(there) { move(0); }

    __device__ void move(int distance) {
        here += distance, there += distance;
#pragma unroll
        for (int k = 0; k < BATCH; ++k) firsts[k] = __ldg(here + k), seconds[k] = __ldg(there + k);
    }

    // Calls visit(pairs) for each batch of the next row, which has `wide` pairs.
    template <class Visit>
    __device__ void row(const Slide& job, int wide, Visit visit) {
#pragma unroll 1
        for (int done = 0; done < wide; done += BATCH) {
            Pair pairs[BATCH];
#pragma unroll
            for (int k = 0; k < BATCH; ++k) {
                const int low = min(firsts[k], seconds[k]), high = max(firsts[k], seconds[k]);
                const bool counts = k < wide - done && high < job.levels;
                pairs[k] = {counts ? low : 0, counts ? high : 0, counts};
            }
            move(done + BATCH < wide ? BATCH : job.width - done);
            visit(pairs);
        }
    }
};

// Calls change(pairs, sign) for each batch of pairs that enters (1) or leaves (-1), and write(i) when
// the pairs are those of result i of (rows, columns, offsets).
// labels: followed by one more row and batch that may be read. steps: (offsets, 2).
template <class Change, class Write>
__device__ void slide(const u16* __restrict__ labels, const Slide& job, const int* __restrict__ steps,
                      Change change, Write write) {
    const i64 thread = i64(blockIdx.x) * blockDim.x + threadIdx.x, line = i64(job.columns) * job.offsets;
    const int own = thread % line, first = thread / line * job.stretch, stop = min(first + job.stretch, job.rows);
    if (first >= stop) return;
    const int dy = steps[own % job.offsets * 2], dx = steps[own % job.offsets * 2 + 1];
    const int tall = job.tall - max(dy, -dy), wide = tall > 0 ? job.wide - max(dx, -dx) : 0;
    const i64 corner = (i64(first) * job.down + max(-dy, 0)) * job.width + own / job.offsets * job.across + max(-dx, 0);
    // An offset that is longer than the window has no pairs, and may point anywhere.
    Reader entering(labels + (wide > 0 ? corner : 0), labels + (wide > 0 ? corner + i64(dy) * job.width + dx : 0));
    Reader leaving(entering.here, entering.there);
    for (int y = first; y < stop; ++y) {
#pragma unroll 1
        for (int rows = y == first ? tall : job.down; rows > 0; --rows) {
            if (y > first) leaving.row(job, wide, [&](const Pair (&pairs)[BATCH]) { change(pairs, -1); });
            entering.row(job, wide, [&](const Pair (&pairs)[BATCH]) { change(pairs, 1); });
        }
        write(y * line + own);
    }
}

#endif
