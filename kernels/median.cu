// A median filter over whole square windows of side 3, 5, 7 or 9, for MRELBP. Nothing leaves the registers.
//
// A 3x3 window goes through a sorting network. In a larger window of integers, the median is found
// a bit at a time, by counting in words that hold one bit of every pixel. Floats have too many bits
// for that, and take quickselect.
#include "groups.cuh"
#include "ranks.cuh"

template <class Key>
struct Sorted {
    Key low, middle, high;

    // One of each pair is chosen, and the other is what that leaves of their sum.
    __device__ Sorted(Key a, Key b, Key c) {
        const Key lesser = min(a, b), greater = a + b - lesser;
        high = max(greater, c);
        const Key other = greater + c - high;
        low = min(lesser, other);
        middle = lesser + other - low;
    }
};

// A thread walks down a column and sorts each row of three once. The median of three sorted rows is
// that of their greatest low, their middle middle and their least high.
template <class T>
__device__ void median_by_sorting(const T* corner, const Shape& shape, const Patch& patch, T* out) {
    using Three = Sorted<Rank<T>>;
    each_strip<1>(shape, patch, [&](int x, int top, int stop) {
        const T* next = corner + i64(top) * shape.width + x;
        T* to = out + (next - corner);
        const auto load = [&] {
            const Three row(narrow_rank_of(next[0]), narrow_rank_of(next[1]), narrow_rank_of(next[2]));
            next += shape.width;
            return row;
        };
        Three a = load(), b = load();
#pragma unroll 3
        for (int y = top; y < stop; ++y, to += shape.width) {
            const Three c = load();
            const Three last(Three(a.low, b.low, c.low).high, Three(a.middle, b.middle, c.middle).middle,
                             Three(a.high, b.high, c.high).low);
            *to = pixel_of(last.middle, T());
            a = b, b = c;
        }
    });
}

// A window of integers. Plane b holds bit b of every pixel, with the newest row lowest.
template <class T, int SIDE>
struct BitPlanes {
    static constexpr int BITS = 8 * sizeof(T), AREA = SIDE * SIDE, WORDS = (AREA + 31) / 32;
    u32 planes[BITS][WORDS] = {};

    // Moves the window down by one row.
    __device__ void push(const T* row) {
        constexpr int FOURS = (SIDE + 3) / 4;
        u32 bytes[sizeof(T)][FOURS] = {};  // the low bytes of four pixels in each word, then the high bytes
#pragma unroll
        for (int x = 0; x < SIDE; ++x) {
#pragma unroll
            for (int i = 0; i < int(sizeof(T)); ++i) bytes[i][x / 4] += (row[x] >> 8 * i & 255) << x % 4 * 8;
        }
#pragma unroll
        for (int b = 0; b < BITS; ++b) {
            // A dot product with 1, 2, 4 and 8 puts one bit of each byte side by side.
            const u32 *fours = bytes[b / 8], chosen = 0x01010101 << b % 8;
            u32 bits = SIDE > 8 ? (fours[FOURS - 1] & chosen) << 8 : 0;
            bits = dot_bytes(fours[1] & chosen, 0x80402010, dot_bytes(fours[0] & chosen, 0x08040201, bits));
#pragma unroll
            for (int i = WORDS - 1; i > 0; --i) planes[b][i] = __funnelshift_l(planes[b][i - 1], planes[b][i], SIDE);
            planes[b][0] = __funnelshift_l(bits << (32 - SIDE - b % 8), planes[b][0], SIDE);
        }
    }

    // From the highest bit down, the candidates are the pixels that start as the median does.
    __device__ T median() const {
        u32 candidates[WORDS], found = 0;
#pragma unroll
        for (int i = 0; i < WORDS; ++i) candidates[i] = i < WORDS - 1 ? ~0u : (1u << AREA % 32) - 1;
        int greater = AREA / 2;  // the candidates that come after the median, in sorted order
#pragma unroll
        for (int b = BITS - 1; b >= 0; --b) {
            int left = greater;
#pragma unroll
            for (int i = 0; i < WORDS; ++i) left -= __popc(candidates[i] & planes[b][i]);
            const u32 is_set = left >> 31;  // all ones if the pixels with this bit include the median
            greater = min(u32(greater), u32(left));  // unchanged if `left` is negative
            found = 2 * found - is_set;
#pragma unroll
            for (int i = 0; i < WORDS; ++i) candidates[i] &= ~(planes[b][i] ^ is_set);
        }
        return found;
    }
};

// A thread walks down a column, so each label costs one new row.
template <int SIDE, class T>
__device__ void median_by_bits(const T* corner, const Shape& shape, const Patch& patch, T* out) {
    each_strip<1>(shape, patch, [&](int x, int top, int stop) {
        BitPlanes<T, SIDE> window;
        const T* row = corner + i64(top) * shape.width + x;
#pragma unroll 1
        for (int y = top - (SIDE - 1); y < stop; ++y, row += shape.width) {
            window.push(row);
            if (y >= top) out[i64(y) * shape.width + x] = window.median();
        }
    });
}

// A thread takes a guess, and counts the pixels below and above it. While it counts, it notes a next
// guess on each side among the values not yet ruled out. Its first guess is the median of the row before.
template <int SIDE, class T>
__device__ void median_by_guessing(const T* corner, const Shape& shape, const Patch& patch, T* out) {
    constexpr int HALF = SIDE * SIDE / 2;
    each_strip<1>(shape, patch, [&](int x, int top, int stop) {
        const T* window = corner + i64(top) * shape.width + x;
        Rank<T> guess = narrow_rank_of(window[i64(SIDE / 2) * shape.width + SIDE / 2]);
        for (int y = top; y < stop; ++y, window += shape.width) {
            Rank<T> least = 0, most = ~least;  // the median is one of these, or lies between them
            while (true) {
                Rank<T> lower = guess, higher = guess;
                int below = 0, above = 0;
#pragma unroll 1
                for (int dy = 0; dy < SIDE; ++dy) {
#pragma unroll
                    for (int dx = 0; dx < SIDE; ++dx) {
                        const Rank<T> other = narrow_rank_of((window + i64(dy) * shape.width)[dx]);
                        below += other < guess;
                        above += other > guess;
                        if (other < guess && other >= least) lower = other;
                        if (other > guess && other <= most) higher = other;
                    }
                }
                if (below > HALF) most = guess - 1, guess = lower;
                else if (above > HALF) least = guess + 1, guess = higher;
                else break;
            }
            out[i64(y) * shape.width + x] = pixel_of(guess, T());
        }
    });
}

template <int SIDE, class T>
__device__ void wide_median(const T* corner, const Shape& shape, const Patch& patch, T* out) {
    if constexpr (IS_INTEGER<T>) median_by_bits<SIDE>(corner, shape, patch, out);
    else median_by_guessing<SIDE>(corner, shape, patch, out);
}

// out: in the pixels' shape, at the centre of each window that reaches shape.reach. The rest is left unwritten.
template <class T>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS) median(const T* __restrict__ pixels, const Shape shape, T* out) {
    const Patch patch(shape);
    const T* corner = pixels + patch.first_pixel(shape);
    out += patch.first_pixel(shape) + i64(shape.reach) * shape.width + shape.reach;
    if (shape.reach == 1) median_by_sorting(corner, shape, patch, out);
    else if (shape.reach == 2) wide_median<5>(corner, shape, patch, out);
    else if (shape.reach == 3) wide_median<7>(corner, shape, patch, out);
    else wide_median<9>(corner, shape, patch, out);
}
