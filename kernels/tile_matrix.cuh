// Counting the pairs of a tile's labels in shared memory, in one of two layouts.
//
// The labels lie in rows whose spare ends are masked, so an offset is just a shift along the array.
//
// Both layouts are read as a rectangle that holds the matrix's triangle. Its cell (row, column) is
// the pair of the labels `row` and `(row + column) % levels`. So column 0 is the main diagonal, and
// column c holds the diagonal |i - j| = c and, below it, the diagonal levels - c.
//
// `count` sees to the BAND columns after column `first`, and with the first band to column 0. It
// returns whether this thread knows of later ones. `take_cell` returns a count and leaves 0.
// From sm_80 on, the lanes that add 1 to the same cell do so in one step, so flat tiles are quick.
#ifndef GPUTEX_TILE_MATRIX_CUH
#define GPUTEX_TILE_MATRIX_CUH

#include "common.cuh"

constexpr int BAND = WARP;

__device__ inline u32 take(u32& counter) {
    const u32 count = counter;
    counter = 0;
    return count;
}

// Finding a pair's place in the triangle takes long. So a matrix of few levels is counted as it is:
// a square, with a spare row and column for the masked labels. Labels are bytes, four to a word.
struct Square {
    using Label = u8;
    static constexpr int MOST_LEVELS = 2 * BAND;
    u32* counters;
    int levels;
    int pitch;  // odd, to spread a column over the banks

    // `length` is a multiple of 4, and 4 more masked labels follow.
    __device__ bool count(const u32* words, int length, int shift, int) const {
        const u32 *here = words + threadIdx.x, *end = words + length / 4 - shift / 4;
        const u32 weights = pitch + (1 << 8);  // of a pair's two bytes
#pragma unroll 2
        for (; here < end; here += blockDim.x) {
            const u32 firsts = here[0], seconds = __funnelshift_r(here[shift / 4], here[shift / 4 + 1], 8 * shift);
            const u32 pairs[2] = {__byte_perm(firsts, seconds, 0x5140), __byte_perm(firsts, seconds, 0x7362)};
#pragma unroll
            for (int k = 0; k < 4; ++k) atomicAdd(counters + dot_bytes(pairs[k / 2], weights << k % 2 * 16, 0), 1u);
        }
        return false;
    }

    // Where both orders of the labels are one cell, it is 0 by the second reading.
    __device__ u32 take_cell(int row, int other, int) const {
        const u32 count = take(counters[row * pitch + other]);
        return count + take(counters[other * pitch + row]);
    }
};

// A matrix of many levels is counted as the rectangle, one band at a time. Labels take 16 bits.
struct Rectangle {
    using Label = u16;
    static constexpr int PITCH = BAND + 1;
    u32* counters;  // (levels, PITCH), and a spare cell for the pairs that do not count
    int levels;

    __device__ bool count(const u32* words, int length, int shift, int first) const {
        const u16* labels = reinterpret_cast<const u16*>(words);
        const int least = first > 0;
        int furthest = 0;
#pragma unroll 4
        for (int i = threadIdx.x; i < length - shift; i += blockDim.x) {
            const int low = min(int(labels[i]), int(labels[i + shift]));
            const int high = max(int(labels[i]), int(labels[i + shift]));
            const int gap = high - low, place = min(gap, levels - gap) - first;  // at most 0 if masked
            furthest = max(furthest, place);
            const bool counts = high < levels && u32(place - least) <= u32(BAND - least);
            atomicAdd(counters + (counts ? (2 * gap <= levels ? low : high) * PITCH + place : levels * PITCH), 1u);
        }
        return furthest > BAND;
    }

    // `place` is the cell's column less `first`.
    __device__ u32 take_cell(int row, int, int place) const { return take(counters[row * PITCH + place]); }
};

#endif
