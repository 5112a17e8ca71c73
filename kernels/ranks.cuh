// Whole numbers in the order of the pixels, and back.
#ifndef GPUTEX_RANKS_CUH
#define GPUTEX_RANKS_CUH

#include "common.cuh"

__device__ inline u64 rank_of(u8 pixel) { return pixel; }
__device__ inline u64 rank_of(u16 pixel) { return pixel; }
__device__ inline u64 rank_of(i16 pixel) { return pixel + 0x8000; }
__device__ inline u64 rank_of(float pixel) {
    const u32 bits = __float_as_uint(pixel);
    return bits >> 31 ? ~bits : bits | 1u << 31;
}
__device__ inline u64 rank_of(double pixel) {
    const u64 bits = __double_as_longlong(pixel);
    return bits >> 63 ? ~bits : bits | u64(1) << 63;
}

__device__ inline double of_rank(u64 rank, u8) { return rank; }
__device__ inline double of_rank(u64 rank, u16) { return rank; }
__device__ inline double of_rank(u64 rank, i16) { return int(rank) - 0x8000; }
__device__ inline double of_rank(u64 rank, float) {
    return widen(__uint_as_float(rank >> 31 ? u32(rank) ^ 1u << 31 : ~u32(rank)));
}
__device__ inline double of_rank(u64 rank, double) {
    return __longlong_as_double(rank >> 63 ? rank ^ u64(1) << 63 : ~rank);
}

#endif
