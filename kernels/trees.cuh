// Zones as trees of voxels (union-find), which all threads of the card change side by side.
//
// A parent has a lower number than its child, and parents only ever fall, so no change can make a
// loop. A thread that replaces a voxel's parent goes on to join the old parent with the new one.
#ifndef GPUTEX_TREES_CUH
#define GPUTEX_TREES_CUH

#include "common.cuh"

// Returns the root of a voxel's tree, and halves the path to it.
__device__ inline u32 root_of(u32* parents, u32 voxel) {
    const volatile u32* fresh = parents;
    for (u32 parent; (parent = fresh[voxel]) != voxel;) {
        const u32 above = fresh[parent];
        if (above != parent) atomicMin(parents + voxel, above);
        voxel = above;
    }
    return voxel;
}

// Makes one tree of the trees of two voxels.
__device__ inline void join(u32* parents, u32 a, u32 b) {
    while ((a = root_of(parents, a)) != (b = root_of(parents, b))) {
        const u32 child = max(a, b);
        b = min(a, b);
        a = atomicMin(parents + child, b);
        if (a == child) return;  // otherwise it had just got a parent, which must be joined too
    }
}

#endif
