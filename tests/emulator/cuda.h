// Enough of CUDA to run the kernels on a CPU. Each thread of a block is a fibre that runs until it
// must wait, so a missing barrier gives a wrong result, not a rare one.
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __shared__
#define __launch_bounds__(...)

struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(16) int4 { int x, y, z, w; };
struct dim3 { unsigned x, y; };
inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }

static dim3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int SHARED_BYTES = 256 * 1024;
uint4 shared_memory[SHARED_BYTES / 16];

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes)
#endif

namespace emulator {

enum State { READY, AT_BLOCK_BARRIER, AT_WARP_BARRIER, DONE };
constexpr int MOST_THREADS = 1024, STACK_BYTES = 32 * 1024;

struct Fibre {
    void* registers[5];
    State state;
    int vote, exchanges;
    unsigned long long offered[2];
    char* stack;
};

static Fibre fibres[MOST_THREADS], *current;
static void* scheduler[5];
static void (*body)();
static int votes;

// GCC's own longjmp switches stacks without the system calls that swapcontext makes.
// The sanitizer would add one of its own to each switch.
[[gnu::noinline, gnu::no_sanitize_address]] static void jump(void** to) { __builtin_longjmp(to, 1); }

[[gnu::noipa, gnu::no_sanitize_address]] static void transfer(void** from, void** to) {
    if (!__builtin_setjmp(from)) jump(to);
}

static void wait(State state) {
    current->state = state;
    transfer(current->registers, scheduler);
}

static void fibre_main() {
    while (true) wait(DONE), body();
}

[[gnu::noipa]] static void start(Fibre& fibre) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {fibre.stack = (char*)malloc(STACK_BYTES), 0, STACK_BYTES};
    makecontext(&context, fibre_main, 0);
    current = &fibre;
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

// Runs one warp until all its lanes are done or at the block's barrier.
static const char* run_warp(int first, int lanes, bool backwards) {
    while (true) {
        int shuffling = 0;
        for (int k = 0; k < lanes; ++k) {
            const unsigned thread = first + (backwards ? lanes - 1 - k : k);
            current = fibres + thread;
            threadIdx = {thread % blockDim.x, thread / blockDim.x};
            if (current->state == READY) transfer(scheduler, current->registers);
            shuffling += current->state == AT_WARP_BARRIER;
        }
        if (!shuffling) return nullptr;
        if (shuffling != 32) return "a warp shuffle did not have all 32 lanes";
        for (int k = 0; k < lanes; ++k) fibres[first + k].state = READY;
    }
}

static const char* run_block(bool backwards) {
    const int threads = blockDim.x * blockDim.y, warps = (threads + 31) / 32;
    for (int t = 0; t < threads; ++t) {
        if (!fibres[t].stack) start(fibres[t]);
        fibres[t].exchanges = 0;
    }
    while (true) {
        for (int t = 0; t < threads; ++t) fibres[t].state = READY;
        for (int k = 0; k < warps; ++k) {
            const int first = 32 * (backwards ? warps - 1 - k : k);
            if (auto error = run_warp(first, threads - first < 32 ? threads - first : 32, backwards))
                return error;
        }
        int waiting = votes = 0;
        for (int t = 0; t < threads; ++t)
            waiting += fibres[t].state == AT_BLOCK_BARRIER, votes |= fibres[t].vote;
        if (!waiting) return nullptr;
        if (waiting != threads) return "some threads ended while others waited at a barrier";
    }
}

// Blocks run last to first, down to `skip`, and their threads by turns forwards and backwards.
static const char* run_grid(unsigned blocks, unsigned skip, dim3 threads, int shared_bytes) {
    constexpr int GUARD = 4096, JUNK = 0xa5;
    char* shared = (char*)shared_memory;
    gridDim = {blocks, 1}, blockDim = threads;
    memset(shared + shared_bytes, JUNK, GUARD);
    ASAN_POISON_MEMORY_REGION(shared + shared_bytes, SHARED_BYTES - shared_bytes);
    const char* error = nullptr;
    for (blockIdx.x = blocks; !error && blockIdx.x-- > skip;) {
        memset(shared, JUNK, shared_bytes);
        error = run_block(blockIdx.x % 2);
    }
    ASAN_UNPOISON_MEMORY_REGION(shared, SHARED_BYTES);
    for (int i = 0; i < GUARD; ++i)
        if (shared[shared_bytes + i] != char(JUNK)) return "a write went past the shared memory";
    if (error)  // abandon the fibres in mid-kernel
        for (Fibre& fibre : fibres) free(fibre.stack), fibre.stack = nullptr;
    return error;
}

template <class... Parameters>
static void call(void (*kernel)(Parameters...), void** arguments) {
    [&]<int... I>() { kernel(*(Parameters*)arguments[I]...); }
        .template operator()<__integer_pack(int(sizeof...(Parameters)))...>();
}

template <class... Parameters>
static const char* signature(void (*)(Parameters...)) { return __PRETTY_FUNCTION__; }

}  // namespace emulator

// Gives the library that holds one kernel its two entry points.
#define EXPORT(...)                                                                            \
    extern "C" const char* signature() { return emulator::signature(__VA_ARGS__); }            \
    extern "C" const char* launch(unsigned blocks, unsigned skip, unsigned x, unsigned y,      \
                                  int shared_bytes, void** given) {                            \
        static void** arguments;                                                               \
        arguments = given;                                                                     \
        emulator::body = [] { emulator::call(__VA_ARGS__, arguments); };                       \
        return emulator::run_grid(blocks, skip, {x, y}, shared_bytes);                         \
    }

inline int __syncthreads_or(int vote) {
    emulator::current->vote = vote != 0;
    emulator::wait(emulator::AT_BLOCK_BARRIER);
    return emulator::votes;
}

inline void __syncthreads() { __syncthreads_or(0); }

inline void __syncwarp(unsigned = ~0u) { emulator::wait(emulator::AT_WARP_BARRIER); }

template <class T>
T __shfl_sync(unsigned, T value, int lane) {
    using namespace emulator;
    const int slot = current->exchanges++ % 2;  // a lane may offer again before others have read
    memcpy(current->offered + slot, &value, sizeof value);
    wait(AT_WARP_BARRIER);
    memcpy(&value, fibres[(current - fibres) / 32 * 32 + (lane & 31)].offered + slot, sizeof value);
    return value;
}

inline int own_lane() { return (emulator::current - emulator::fibres) % 32; }

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lanes) { return __shfl_sync(mask, value, own_lane() ^ lanes); }

template <class T>
T __shfl_up_sync(unsigned mask, T value, int gap) {
    return __shfl_sync(mask, value, own_lane() >= gap ? own_lane() - gap : own_lane());
}

// Fibres never overlap, so a plain sum is atomic. CUDA has only these two unsigned overloads.
#define ATOMICS(T)                                                                             \
    inline T atomicAdd(T* place, T value) { const T old = *place; *place += value; return old; } \
    inline T atomicMin(T* place, T value) { const T old = *place; if (value < old) *place = value; return old; } \
    inline T atomicMax(T* place, T value) { const T old = *place; if (value > old) *place = value; return old; }
ATOMICS(unsigned)
ATOMICS(unsigned long long)

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

template <class T> T __ldg(const T* place) { return *place; }
template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
extern "C" double fabs(double), sqrt(double), log2(double), expm1(double), nan(const char*);
extern "C" double fmin(double, double), fmax(double, double), pow(double, double), rint(double);
extern "C" double fma(double, double, double);
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline int __ffs(unsigned x) { return __builtin_ffs(x); }

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return ((unsigned long long)high << 32 | low) >> shift % 32;
}

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return ((unsigned long long)high << 32 | low) << shift % 32 >> 32;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    const unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned result = 0;
    for (int k = 0; k < 4; ++k) result |= (bytes >> 8 * (selector >> 4 * k & 7) & 255) << 8 * k;
    return result;
}
