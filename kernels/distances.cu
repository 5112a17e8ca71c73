// The city-block distance from each voxel to the nearest one outside the outline or the box.
//
// It is exact after one launch for each axis, in which a thread walks up one line and back. A box
// has few lines for its voxels, so a block is one warp, which spreads them over the processors.
#include "units.cuh"

// Lowers each depth to one more than that of the voxel before it. The walk starts outside the box.
__device__ inline void walk(u32* line, int length, int stride) {
    constexpr int AT_ONCE = 16;  // read together, so that the walk waits for memory once for all
    u32 depth = 0;
    for (int start = 0; start < length; start += AT_ONCE) {
        u32 old[AT_ONCE];
#pragma unroll
        for (int k = 0; k < AT_ONCE; ++k) old[k] = start + k < length ? line[(start + k) * stride] : 0;
#pragma unroll
        for (int k = 0; k < AT_ONCE; ++k) {
            depth = min(old[k], depth + 1);
            if (depth < old[k]) line[(start + k) * stride] = depth;
        }
    }
}

// axis: 0 for z, 1 for y, 2 for x. depths: 0 outside, and at first large inside.
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    distances(const i64* __restrict__ table, const Frame frame, int axis, u32* depths) {
    const Box box = box_of_block(table, frame);
    const int length = axis == 0 ? box.depth : axis == 1 ? box.height : box.width;
    const int stride = axis == 0 ? box.height * box.width : axis == 1 ? box.width : 1;
    const int lines = box.size() / length, blocks = (box.size() + box.chunk() - 1) / box.chunk();
    const int own = (blockIdx.x - box.row[BLOCK]) * blockDim.x + threadIdx.x;
    for (int number = own; number < lines; number += blocks * blockDim.x) {
        u32* line = depths + box.first() + (number / stride * stride * length + number % stride);
        walk(line, length, stride);
        walk(line + (length - 1) * stride, length, -stride);
    }
}
