// Types, shared memory and warp sums that every kernel uses. NVRTC has no standard headers.
#ifndef GPUTEX_COMMON_CUH
#define GPUTEX_COMMON_CUH

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i16 = short;
using i64 = long long;

constexpr int MAX_THREADS = 256;
constexpr int MIN_BLOCKS = 3;  // on a processor: allows 80 registers, and unless told ptxas would spill
constexpr int WARP = 32;

extern __shared__ uint4 shared_memory[];

// Hands out the block's dynamic shared memory in steps of 16 bytes. The launch plans add up the same sizes.
struct Arena {
    uint4* next = shared_memory;

    template <class T>
    __device__ T* take(int count) {
        T* start = reinterpret_cast<T*>(next);
        next += (count * sizeof(T) + 15) / 16;
        return start;
    }
};

__device__ inline int thread_in_block() { return threadIdx.y * blockDim.x + threadIdx.x; }
__device__ inline int threads_in_block() { return blockDim.x * blockDim.y; }

// The whole block sets every word of some memory from the arena, 16 bytes at a time.
__device__ inline void fill(void* start, int bytes, u32 word) {
    for (int i = thread_in_block(); 16 * i < bytes; i += threads_in_block())
        static_cast<uint4*>(start)[i] = make_uint4(word, word, word, word);
}

// A pixel in the type that it is compared in, with nothing lost.
__device__ inline int widen(u8 pixel) { return pixel; }
__device__ inline int widen(u16 pixel) { return pixel; }
__device__ inline int widen(i16 pixel) { return pixel; }
__device__ inline double widen(double pixel) { return pixel; }
__device__ inline double widen(float pixel) {
#ifdef __CUDA_ARCH__  // CuPy compiles with -ftz=true, under which a cast turns denormals into 0
    double wide;
    asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(pixel));
    return wide;
#else
    return pixel;
#endif
}

// The sum of the products of the two words' bytes, plus a base. NVRTC 12.2 and older lack __dp4a.
__device__ inline u32 dot_bytes(u32 a, u32 b, u32 base) {
#ifdef __CUDA_ARCH__
    u32 sum;
    asm("dp4a.u32.u32 %0, %1, %2, %3;" : "=r"(sum) : "r"(a), "r"(b), "r"(base));
    return sum;
#else
    for (int shift = 0; shift < 32; shift += 8) base += (a >> shift & 255) * (b >> shift & 255);
    return base;
#endif
}

// Every lane gets the sum, or the maximum, over the warp.
template <class T>
__device__ T warp_sum(T value) {
    for (int gap = WARP / 2; gap; gap /= 2) value += __shfl_xor_sync(~0u, value, gap);
    return value;
}

template <class T>
__device__ T warp_max(T value) {
    for (int gap = WARP / 2; gap; gap /= 2) value = max(value, __shfl_xor_sync(~0u, value, gap));
    return value;
}

#endif
