// Whole numbers in the order of the pixels, and back.
#ifndef GPUTEX_RANKS_CUH
#define GPUTEX_RANKS_CUH

#include "common.cuh"

// Returns the rank in the narrowest register that holds it.
__device__ inline u32 narrow_rank_of(u8 pixel) { return pixel; }
__device__ inline u32 narrow_rank_of(u16 pixel) { return pixel; }
__device__ inline u32 narrow_rank_of(i16 pixel) { return pixel + 0x8000; }
__device__ inline u32 narrow_rank_of(float pixel) {
    const u32 bits = __float_as_uint(pixel);
    return bits ^ (int(bits) >> 31 | 1u << 31);
}
__device__ inline u64 narrow_rank_of(double pixel) {
    const i64 bits = __double_as_longlong(pixel);
    return bits ^ (bits >> 63 | u64(1) << 63);
}

template <class T>
using Rank = decltype(narrow_rank_of(T()));

// Returns the pixel that has this rank. The second argument gives only its type.
__device__ inline u8 pixel_of(u32 rank, u8) { return rank; }
__device__ inline u16 pixel_of(u32 rank, u16) { return rank; }
__device__ inline i16 pixel_of(u32 rank, i16) { return int(rank) - 0x8000; }
__device__ inline float pixel_of(u32 rank, float) { return __uint_as_float(rank >> 31 ? rank ^ 1u << 31 : ~rank); }
__device__ inline double pixel_of(u64 rank, double) {
    return __longlong_as_double(rank >> 63 ? rank ^ u64(1) << 63 : ~rank);
}

// Ranks as u64 and values as double, for code that is to be alike for every type of pixel.
template <class T>
__device__ u64 rank_of(T pixel) { return narrow_rank_of(pixel); }

template <class T>
__device__ double of_rank(u64 rank, T type) { return widen(pixel_of(Rank<T>(rank), type)); }

#endif
