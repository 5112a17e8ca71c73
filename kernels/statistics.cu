// The first-order sums of each unit's values.
//
// The values on either side of each percentile are found a byte at a time: a pass counts the next
// byte of the values that start as the one sought does. Two more passes add up.
//
// One block makes all the passes over a small unit, in one launch. A large unit is shared among
// blocks, which need each other's results between passes. So launch n recalls the results of the
// passes before n from global memory, makes pass n, and leaves its results there. One more launch
// only recalls, and writes the sums. Their order of adding is fixed, so every run gives the same.
#include "first_order.cuh"
#include "units.cuh"

constexpr int BYTE_VALUES = 256;
[[maybe_unused]] constexpr int PASS_COUNTS = SOUGHT * BYTE_VALUES;

// A row of the table that gives each block its share. A unit's blocks follow one another.
struct Share {
    int unit, part, parts;
    int slot;  // the unit's number among those that have several parts
};

// The integer that holds the rank of a pixel of so many bytes.
template <int BYTES> struct RankOfSize { using Type = u32; };
template <> struct RankOfSize<8> { using Type = u64; };

// The voxels that count, in one block's share of a unit.
template <class T>
struct Values {
    const Box& box;
    const Frame& frame;
    const T* pixels;
    const u16* levels;
    int start, stop;

    template <class Visit>
    __device__ void each(Visit visit) const {
        constexpr int AT_ONCE = 4;  // read together, so that a thread waits for memory once for all
        for (int first = start + threadIdx.x; first < stop; first += AT_ONCE * blockDim.x) {
            T values[AT_ONCE] = {};
            u16 own_levels[AT_ONCE] = {};
#pragma unroll
            for (int k = 0; k < AT_ONCE; ++k) {
                const int i = first + k * blockDim.x;
                if (i < stop) own_levels[k] = levels[i], values[k] = pixels[box.source(frame, i)];
            }
#pragma unroll
            for (int k = 0; k < AT_ONCE; ++k)
                if (own_levels[k]) visit(values[k]);
        }
    }
};

// Every warp follows the whole search. Each lane looks for the value at its sought_place.
struct Search {
    u64 prefix;  // the bytes found so far
    u32 place;   // among the values that start with them
    u32 count;   // of all the values
};

// All lanes' prefixes. Values sought that start alike share a row of counts: that of the first.
template <class Rank>
struct Prefixes {
    Rank of[SOUGHT];

    __device__ explicit Prefixes(Rank own) {
#pragma unroll
        for (int k = 0; k < SOUGHT; ++k) of[k] = __shfl_sync(~0u, own, k);
    }

    // Returns SOUGHT if no value sought starts so.
    __device__ int row(Rank prefix) const {
        int row = SOUGHT;
#pragma unroll
        for (int k = SOUGHT - 1; k >= 0; --k) row = prefix == of[k] ? k : row;
        return row;
    }
};

// Counts one byte of the values, from the highest at pass 0, in the row of the bytes before it.
template <class T, class Rank>
__device__ void count_bytes(const Values<T>& values, const Prefixes<Rank>& prefixes, int pass, u32* counts) {
    const int shift = 8 * (sizeof(T) - 1 - pass);
    if (pass == 0) return values.each([&](T value) { atomicAdd(counts + (Rank(rank_of(value)) >> shift), 1u); });
    values.each([&](T value) {
        const Rank start = Rank(rank_of(value)) >> shift;
        const int row = prefixes.row(start >> 8);
        if (row < SOUGHT) atomicAdd(counts + BYTE_VALUES * row + start % BYTE_VALUES, 1u);
    });
}

// Finds the next byte of each value sought. `row` is this lane's in the counts, which become totals.
__device__ inline void find_byte(Search& search, int pass, int row, u32* counts) {
    for (int k = threadIdx.x / WARP; k < SOUGHT; k += blockDim.x / WARP) {
        u32* own = counts + BYTE_VALUES * k;
        if (__shfl_sync(~0u, row, k) == k) running_totals(own, BYTE_VALUES, own);
    }
    __syncthreads();
    const u32* totals = counts + BYTE_VALUES * row;
    if (pass == 0) {
        search.count = totals[BYTE_VALUES - 1];
        search.place = sought_place(search.count);
    }
    const int byte = bin_of_place(totals, BYTE_VALUES, search.place);
    if (byte) search.place -= totals[byte - 1];
    search.prefix = search.prefix << 8 | byte;
}

// The passes of write_statistics over a block's share of the values.
template <class T>
struct ValuePasses {
    const Values<T>& values;
    const Share& share;
    const ManySums& block;
    double* part_sums;
    int sharing;
    int recalled;  // how many of the two passes earlier launches have made
    int pass = 0;

    template <class Add>
    __device__ bool add_up(PassSums& sums, Add add) {
        const int first_part = pass * PASS_SUMS * sharing + blockIdx.x - share.part;
        const bool is_recalled = pass < recalled;
        ++pass;
        if (is_recalled) {
            for (int part = threadIdx.x; part < share.parts; part += blockDim.x)
#pragma unroll
                for (int k = 0; k < PASS_SUMS; ++k) sums[k] += part_sums[first_part + k * sharing + part];
        } else {
            values.each([&](T value) { add(widen(value), 1); });
        }
        block.sum_each(sums);
        if (is_recalled || share.parts == 1) return true;
        Writer record{part_sums + first_part + share.part, sharing};
#pragma unroll
        for (double sum : sums) record(sum);
        return false;
    }
};

// The first `sharing` blocks are those that share units. They leave their results in three arrays:
//   unit_counts: (slots, bytes of T, PASS_COUNTS), starting at 0
//   searches: (slots, bytes of T, WARP) of Search, as each pass left it
//   part_sums: (2, PASS_SUMS, sharing)
// out: (sums, results).
template <class T>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    statistics(const i64* __restrict__ table, const Frame frame, const int* __restrict__ shares,
               const T* __restrict__ pixels, const u16* __restrict__ levels, int launch, int sharing,
               u32* unit_counts, u64* searches, double* part_sums, int results, double* out) {
    using Rank = typename RankOfSize<sizeof(T)>::Type;
    constexpr int BYTES = sizeof(T);
    const Share share = reinterpret_cast<const Share*>(shares)[blockIdx.x];
    if (launch == BYTES + 2 && share.part) return;
    const Box box(table, share.unit);
    const int length = (box.size() + share.parts - 1) / share.parts, start = share.part * length;
    const Values<T> values{box, frame, pixels, levels + box.first(), start, min(start + length, box.size())};
    Arena arena;
    const ManySums block(arena);
    u32* counts = arena.take<u32>(PASS_COUNTS);

    // The search goes on from the pass whose counts the last launch left.
    const auto kept = [&](int pass) -> Search& {
        return reinterpret_cast<Search*>(searches)[(share.slot * BYTES + pass) * WARP + threadIdx.x % WARP];
    };
    int pass = min(max(launch - 1, 0), BYTES);
    Search search{};
    if (pass) search = kept(pass - 1);
#pragma unroll 1
    for (; pass < BYTES; ++pass) {
        const Prefixes<Rank> prefixes(search.prefix);
        const int rows = pass ? SOUGHT : 1;
        const i64 recorded = (i64(share.slot) * BYTES + pass) * PASS_COUNTS;
        __syncthreads();  // the last pass's totals have been read
        if (pass < launch) {
            const uint4* recalled = reinterpret_cast<const uint4*>(unit_counts + recorded);
            for (int i = threadIdx.x; 4 * i < rows * BYTE_VALUES; i += blockDim.x)
                reinterpret_cast<uint4*>(counts)[i] = __ldg(recalled + i);
        } else {
            fill(counts, 4 * rows * BYTE_VALUES, 0);
            __syncthreads();
            count_bytes(values, prefixes, pass, counts);
        }
        __syncthreads();
        if (pass == launch && share.parts > 1) {
            for (int i = threadIdx.x; i < rows * BYTE_VALUES; i += blockDim.x)
                if (counts[i]) atomicAdd(unit_counts + recorded + i, counts[i]);
            return;
        }
        find_byte(search, pass, prefixes.row(search.prefix), counts);
        if (pass < launch && share.part == 0 && threadIdx.x < WARP) kept(pass) = search;
    }

    const ValuePasses<T> passes{values, share, block, part_sums, sharing, launch - BYTES};
    write_statistics(search.count, of_rank(search.prefix, T()), passes, {out + box.result(), results});
}
