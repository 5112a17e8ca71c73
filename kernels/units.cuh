// Tiles, volumes and objects alike, for the kernels that count the families of families.py.
//
// Each is a unit: a box in the pixels, and a row in a table. The boxes' voxels are numbered in one
// line, box after box, and the kernels keep their levels, zones and distances along that line. A
// block takes a chunk of one box, so units of any mix of sizes go in one launch.
#ifndef GPUTEX_UNITS_CUH
#define GPUTEX_UNITS_CUH

#include "ranks.cuh"

struct Frame {
    int units;
    int height, width;  // of the planes that the boxes lie in
};

struct Place {
    int z, y, x;
};

// The table's columns. A table may hold any of a call's units, in any order.
enum Column {
    FIRST,   // the box's first voxel in the line
    BLOCK,   // the first block that works on it
    CHUNK,   // the voxels that a block takes: a multiple of a warp
    RESULT,  // its row in the call's scales and results
    CORNER,  // its first voxel in the pixels
    OBJECT,  // its number in the regions
    DEPTH,
    HEIGHT,
    WIDTH,
    COLUMNS
};

struct Box {
    const i64* row;
    int unit, depth, height, width;

    __device__ Box(const i64* table, int unit)
        : row(table + i64(COLUMNS) * unit), unit(unit), depth(row[DEPTH]), height(row[HEIGHT]), width(row[WIDTH]) {}

    __device__ i64 first() const { return row[FIRST]; }
    __device__ int size() const { return depth * height * width; }
    __device__ Place place(int i) const { return {i / width / height, i / width % height, i % width}; }
    __device__ int index(Place at) const { return (at.z * height + at.y) * width + at.x; }
    __device__ i64 result() const { return row[RESULT]; }
    __device__ int chunk() const { return row[CHUNK]; }

    // Where a voxel is in the pixels.
    __device__ i64 source(const Frame& frame, int i) const {
        if (width == frame.width && height == frame.height) return row[CORNER] + i;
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

// Calls visit(i) for the numbers below `count` that are in this block's chunk. i % WARP is the lane.
template <class Visit>
__device__ void each_in_chunk(const Box& box, int count, Visit visit) {
    const int start = (blockIdx.x - box.row[BLOCK]) * box.chunk(), stop = min(start + box.chunk(), count);
    for (int i = start + threadIdx.x; i < stop; i += blockDim.x) visit(i);
}

// Whether a pixel is of the box's object, and is set in a mask. Either array may be null.
__device__ inline bool is_within(const Box& box, const int* regions, const bool* mask, i64 at) {
    return (!regions || regions[at] == box.row[OBJECT]) && (!mask || mask[at]);
}

#endif
