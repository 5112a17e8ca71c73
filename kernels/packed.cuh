// The square and grey rules for 8-bit tiles, the case that is built for speed.
//
// A thread walks down a strip 16 pixels wide. It loads each row once, 16 bytes at a time, keeps
// three rows in registers, and compares four pixels in each 32-bit word. Tables are in shared memory.
#ifndef GPUTEX_PACKED_CUH
#define GPUTEX_PACKED_CUH

#include "patches.cuh"

constexpr u32 TOP_BITS = 0x80808080, LOW_BITS = 0x7f7f7f7f;

// Byte k of the word times a factor, plus a base, in one instruction.
__device__ inline u32 byte_of(u32 word, int k, u32 factor = 1, u32 base = 0) {
    return dot_bytes(word, factor << 8 * k, base);
}

// The bits that are set in at least two of the words. Left to itself, the compiler takes three steps.
__device__ inline u32 majority(u32 a, u32 b, u32 c) {
#ifdef __CUDA_ARCH__
    asm("lop3.b32 %0, %0, %1, %2, 0xe8;" : "+r"(a) : "r"(b), "r"(c));
    return a;
#else
    return (a & b) | (a & c) | (b & c);
#endif
}

// Four pixels, split so that adding to their low bits cannot carry into the next pixel.
struct Four {
    u32 low, top;

    __device__ u32 whole() const { return low + top; }
};

// Four bounds, ready to be compared with. `strict` is 1 for > and 0 for >=.
struct Bounds {
    u32 lift, top;

    __device__ Bounds(u32 bounds, u32 strict)
        : lift((~bounds & LOW_BITS) + (strict ? 0 : 0x01010101)), top(~bounds & TOP_BITS) {}

    // 0x80 in each byte that passes: the carry out of pixel - bound.
    __device__ u32 passed_by(Four pixels) const { return majority(pixels.top, top, pixels.low + lift); }
};

// 18 pixels of a row, and 2 to spare, as they lie in memory.
struct RawRow {
    u32 words[6];

    // Only words that hold one of the `needed` pixels are read.
    __device__ RawRow(const u8* start, int needed, bool aligned) {
#ifdef __CUDA_ARCH__  // NVRTC 13.0 and older would keep a running address for each word, and spill them
        asm("" : "+l"(start));
#endif
        if (aligned) {
            const uint4 wide = __ldg(reinterpret_cast<const uint4*>(start));
            words[0] = wide.x, words[1] = wide.y, words[2] = wide.z, words[3] = wide.w;
            words[4] = needed > 16 ? __ldg(reinterpret_cast<const u32*>(start) + 4) : 0;
            words[5] = 0;
        } else {
            const int skip = reinterpret_cast<u64>(start) % 4;
            const u32* source = reinterpret_cast<const u32*>(start - skip);
#pragma unroll
            for (int i = 0; i < 6; ++i) words[i] = 4 * i < skip + needed ? __ldg(source + i) : 0;
        }
    }
};

// The same pixels, ready to be compared.
struct Row {
    Four words[5];

    __device__ static Row of(const RawRow& raw, const u8* start) {
        Row row;
#pragma unroll
        for (int i = 0; i < 5; ++i) {
            const u32 word = __funnelshift_r(raw.words[i], raw.words[i + 1], 8 * reinterpret_cast<u64>(start));
            row.words[i] = {word & LOW_BITS, word & TOP_BITS};
        }
        return row;
    }

    __device__ static Row load(const u8* start, int needed, bool aligned) { return of({start, needed, aligned}, start); }

    // The four pixels from 4 * i + shift on.
    __device__ Four four(int i, int shift) const {
        return {__funnelshift_r(words[i].low, words[i + 1].low, 8 * shift),
                __funnelshift_r(words[i].top, words[i + 1].top, 8 * shift)};
    }
};

// The 3x3 squares of four pixels.
struct Squares {
    Four ring[8];
    u32 centre;

    __device__ Squares(const Row& above, const Row& middle, const Row& below, int i)
        : ring{above.four(i, 0), above.four(i, 1), above.four(i, 2), middle.four(i, 2),
               below.four(i, 2), below.four(i, 1), below.four(i, 0), middle.four(i, 0)},
          centre(middle.four(i, 1).whole()) {}
};

template <class Self, int REACH, int TABLE_BYTES>
struct PackedRule {
    using Pixel = u8;
    static constexpr int RUN = 16;
    static constexpr int BLOCKS = MIN_BLOCKS;
    static constexpr bool HAS_WIDE_LABELS = false;
    const u8* pixels;
    const Shape shape;
    const u8* table;

    __device__ PackedRule(const Inputs<u8>& in, const Shape& shape, Arena& arena)
        : pixels(in.pixels), shape(shape) {
        constexpr int PIECES = (TABLE_BYTES + 15) / 16;
        uint4* copy = arena.take<uint4>(PIECES);
        for (int i = thread_in_block(); i < PIECES; i += threads_in_block()) copy[i] = in.table[i];
        table = reinterpret_cast<const u8*>(copy);
        __syncthreads();
    }

    template <class Sink>
    __device__ void label(const Patch& patch, u32, Sink sink) const {
        const u8* corner = pixels + patch.first_pixel(shape);
        const bool aligned = (reinterpret_cast<u64>(pixels) | shape.width) % 16 == 0;
        each_strip<RUN>(shape, patch, [&](int x, int top, int stop) {
            const int count = min(RUN, patch.columns - x);
            const u8* next = corner + i64(top) * shape.width + x;
            const auto load = [&] {
                const Row row = Row::load(next, count + 2 * REACH, aligned);
                next += shape.width;
                return row;
            };
            Row above = {}, middle = {};
            if (REACH) above = load(), middle = load();
            RawRow ahead(next, count + 2 * REACH, aligned);
            for (int y = top; y < stop; ++y) {
                const Row below = Row::of(ahead, next);
                next += shape.width;
                if (y + 1 < stop) ahead = {next, count + 2 * REACH, aligned};  // it arrives during this row's work
                u32 labels[RUN];
#pragma unroll
                for (int i = 0; i < RUN / 4; ++i)
                    static_cast<const Self*>(this)->four(above, middle, below, i, labels + 4 * i);
                sink(y, x, labels, count);
                above = middle;
                middle = below;
            }
        });
    }
};

// table: 256 labels.
struct PackedBins : PackedRule<PackedBins, 0, 256> {
    using PackedRule::PackedRule;

    __device__ void four(const Row&, const Row&, const Row& row, int i, u32* labels) const {
#pragma unroll
        for (int k = 0; k < 4; ++k) labels[k] = table[byte_of(row.words[i].whole(), k)];
    }
};

// table: 256 labels.
struct PackedBinary : PackedRule<PackedBinary, 1, 256> {
    using PackedRule::PackedRule;

    __device__ void four(const Row& above, const Row& middle, const Row& below, int i, u32* labels) const {
        const Squares squares(above, middle, below, i);
        const Bounds centre(squares.centre, 0);
        u32 codes = 0;
#pragma unroll
        for (int k = 0; k < 8; ++k) codes = (codes >> 1) + centre.passed_by(squares.ring[k]);
#pragma unroll
        for (int k = 0; k < 4; ++k) labels[k] = table[byte_of(codes, k)];
    }
};

// table: the band's two ends for each of the 256 values, then 6,561 labels.
template <class Entry>
struct PackedTernary : PackedRule<PackedTernary<Entry>, 1, 512 + 6561 * sizeof(Entry)> {
    using PackedRule<PackedTernary, 1, 512 + 6561 * sizeof(Entry)>::PackedRule;

    __device__ void four(const Row& above, const Row& middle, const Row& below, int i, u32* labels) const {
        const Squares squares(above, middle, below, i);
        u32 ends[4];
#pragma unroll
        for (int k = 0; k < 4; ++k)
            ends[k] = *reinterpret_cast<const u16*>(this->table + byte_of(squares.centre, k, 2));
        const u32 first = __byte_perm(ends[0], ends[1], 0x5140);  // low, low, high, high
        const u32 second = __byte_perm(ends[2], ends[3], 0x5140);
        const Bounds low(__byte_perm(first, second, 0x5410), 0);
        const Bounds high(__byte_perm(first, second, 0x7632), 1);

        u32 halves[2] = {0, 0};  // four ternary digits fit in a byte
#pragma unroll
        for (int k = 7; k >= 0; --k) {
            halves[k / 4] = 3 * halves[k / 4] + (low.passed_by(squares.ring[k]) >> 7);
            halves[k / 4] += high.passed_by(squares.ring[k]) >> 7;
        }
        const Entry* entries = reinterpret_cast<const Entry*>(this->table + 512);
        // Each pixel's two halves go side by side, for one dot product to join them.
        const u32 pairs[2] = {__byte_perm(halves[0], halves[1], 0x5140), __byte_perm(halves[0], halves[1], 0x7362)};
#pragma unroll
        for (int k = 0; k < 4; ++k) labels[k] = entries[dot_bytes(pairs[k / 2], (1 + 81 * 256) << k % 2 * 16, 0)];
    }
};

// A packed rule with a mask, which is read like a row of pixels.
template <class Rule>
struct Masked : Rule {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 1000
    static constexpr int BLOCKS = 2;  // on these cards it needs a few registers more than three blocks allow
#endif
    const u8* valid;

    __device__ Masked(const Inputs<u8>& in, const Shape& shape, Arena& arena)
        : Rule(in, shape, arena), valid(reinterpret_cast<const u8*>(in.valid)) {}

    template <class Sink>
    __device__ void label(const Patch& patch, u32 masked, Sink sink) const {
        const int width = this->shape.width;
        const u8* corner = valid + patch.first_valid(this->shape);
        const bool aligned = (reinterpret_cast<u64>(valid) | width) % 16 == 0;
        Rule::label(patch, masked, [&](int y, int x, const u32 (&labels)[16], int count) {
            const Row row = Row::load(corner + i64(y) * width + x, count, aligned);
            u32 kept[16];
#pragma unroll
            for (int k = 0; k < 16; ++k) kept[k] = row.words[k / 4].whole() >> k % 4 * 8 & 0xff ? labels[k] : masked;
            sink(y, x, kept, count);
        });
    }
};

#endif
