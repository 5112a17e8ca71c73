// The city-block distance from each voxel to the nearest one outside the outline or the box.
// It is exact after one launch for each axis, in which a thread walks up one line and back.
#include "units.cuh"

// axis: 0 for z, 1 for y, 2 for x. depths: 0 outside, and at first large inside.
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    distances(const i64* __restrict__ table, const Frame frame, int axis, u32* depths) {
    const Box box = box_of_block(table, frame);
    const int length = axis == 0 ? box.depth : axis == 1 ? box.height : box.width;
    const int stride = axis == 0 ? box.height * box.width : axis == 1 ? box.width : 1;
    each_in_chunk(box, box.size() / length, [&](int number) {
        u32* line = depths + box.first() + number / stride * stride * length + number % stride;
        u32 depth = 0;
        for (int k = 0; k < length; ++k) line[k * stride] = depth = min(line[k * stride], depth + 1);
        depth = 0;
        for (int k = length; k--;) line[k * stride] = depth = min(line[k * stride], depth + 1);
    });
}
