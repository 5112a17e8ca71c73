// Tiles, volumes and objects alike, for the kernels that count the families of families.py.
//
// Each is a unit: a box in the pixels, and a row in a table. The boxes' voxels are numbered in one
// line, box after box, and the kernels keep their levels, zones and distances along that line. A
// block takes a chunk of one box, so units of any mix of sizes go in one launch.
#ifndef GPUTEX_UNITS_CUH
#define GPUTEX_UNITS_CUH

#include "ranks.cuh"

constexpr int CHUNK = 4 * MAX_THREADS;

struct Frame {
    int units;
    int height, width;  // of the planes that the boxes lie in
};

struct Place {
    int z, y, x;

    __device__ Place moved(const int* step, int times = 1) const {
        return {z + times * step[0], y + times * step[1], x + times * step[2]};
    }
};

// The table's columns: first voxel in the line, first block, corner in the pixels, object, sides.
enum Column { FIRST, BLOCK, CORNER, OBJECT, DEPTH, HEIGHT, WIDTH, COLUMNS };

struct Box {
    const i64* row;
    int unit, depth, height, width;

    __device__ Box(const i64* table, int unit)
        : row(table + i64(COLUMNS) * unit), unit(unit), depth(row[DEPTH]), height(row[HEIGHT]), width(row[WIDTH]) {}

    __device__ i64 first() const { return row[FIRST]; }
    __device__ int size() const { return depth * height * width; }
    __device__ Place place(int i) const { return {i / width / height, i / width % height, i % width}; }
    __device__ int index(Place at) const { return (at.z * height + at.y) * width + at.x; }

    __device__ bool holds(Place at) const {
        return u32(at.z) < u32(depth) && u32(at.y) < u32(height) && u32(at.x) < u32(width);
    }

    // Where a voxel is in the pixels.
    __device__ i64 source(const Frame& frame, int i) const {
        const Place at = place(i);
        return row[CORNER] + (i64(at.z) * frame.height + at.y) * frame.width + at.x;
    }
};

__device__ inline Box box_of_block(const i64* table, const Frame& frame) {
    int low = 0, high = frame.units;
    while (high - low > 1) {
        const int middle = (low + high) / 2;
        (table[i64(COLUMNS) * middle + BLOCK] <= blockIdx.x ? low : high) = middle;
    }
    return Box(table, low);
}

// Calls visit(i) for this block's share of the numbers below `count`, which is at most the box's size.
template <class Visit>
__device__ void each_in_chunk(const Box& box, int count, Visit visit) {
    const int start = (blockIdx.x - box.row[BLOCK]) * CHUNK, stop = min(start + CHUNK, count);
    for (int i = start + threadIdx.x; i < stop; i += blockDim.x) visit(i);
}

// Whether a pixel is of the box's object, and is set in a mask. Either array may be null.
__device__ inline bool is_within(const Box& box, const int* regions, const bool* mask, i64 at) {
    return (!regions || regions[at] == box.row[OBJECT]) && (!mask || mask[at]);
}

#endif
