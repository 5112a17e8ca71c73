// The least and the greatest finite value among some pixels.
//
// A thread compares ranks, which needs no floating point. In memory an extent is two numbers that
// start at 0 and only grow: the inverted rank of the least value as a double, and the rank of the greatest.
#ifndef GPUTEX_EXTENT_CUH
#define GPUTEX_EXTENT_CUH

#include "ranks.cuh"

template <class T>
__device__ bool is_finite(T) { return true; }
__device__ inline bool is_finite(float pixel) { return (__float_as_uint(pixel) >> 23 & 0xff) != 0xff; }
__device__ inline bool is_finite(double pixel) { return (__double_as_longlong(pixel) >> 52 & 0x7ff) != 0x7ff; }

template <class T>
struct Extent {
    Rank<T> least = ~Rank<T>(0), greatest = 0;

    __device__ void add(T pixel, bool counts) {
        if (!counts || !is_finite(pixel)) return;
        least = min(least, narrow_rank_of(pixel));
        greatest = max(greatest, narrow_rank_of(pixel));
    }

    // Widens the extent in memory to hold the warp's. Every lane must call this.
    __device__ void store(u64* inverted_least, u64* most) const {
        const Rank<T> low = ~warp_max(~least), high = warp_max(greatest);
        if (threadIdx.x % WARP || low > high) return;
        atomicMax(inverted_least, ~rank_of(of_rank(low, T())));
        atomicMax(most, rank_of(of_rank(high, T())));
    }
};

#endif
