// Pixels that lie side by side in a row, for one thread to take together.
//
// 8-bit and 16-bit pixels are read as whole 32-bit words and taken apart in registers, because a
// processor can do about four additions in the time of one load.
#ifndef GPUTEX_GROUPS_CUH
#define GPUTEX_GROUPS_CUH

#include "patches.cuh"

template <class T>
constexpr bool IS_INTEGER = sizeof(T) <= 2;

// The pixels in a group: as many as fill 8 bytes, but at least two. plans/labels.py has the same number.
template <class T>
constexpr int GROUP = IS_INTEGER<T> ? 8 / sizeof(T) : 2;

// N pixels from any address, each as widen() gives it. Only words that hold one of them are read.
template <class T, int N>
struct Span {
    decltype(widen(T())) values[N];

    __device__ explicit Span(const T* start) {
        if constexpr (IS_INTEGER<T> && N > 2) {
            constexpr int BYTES = N * sizeof(T), WORDS = (BYTES + 3) / 4, PER_WORD = 4 / sizeof(T);
            const u64 address = reinterpret_cast<u64>(start);
            const u32* source = reinterpret_cast<const u32*>(address & ~u64(3));
            constexpr bool MAY_STRADDLE = BYTES + 4 - sizeof(T) > 4 * WORDS;  // one more word
            u32 words[WORDS + 1];
#pragma unroll
            for (int i = 0; i < WORDS; ++i) words[i] = __ldg(source + i);
            words[WORDS] = MAY_STRADDLE && address % 4 + BYTES > 4 * WORDS ? __ldg(source + WORDS) : 0;
#pragma unroll
            for (int k = 0; k < N; ++k) {
                const u32 word = __funnelshift_r(words[k / PER_WORD], words[k / PER_WORD + 1], 8 * u32(address));
                // One or two of its bytes, and zeros above them.
                values[k] = __byte_perm(word, 0, sizeof(T) == 1 ? 0x4440 + k % 4 : 0x4410 + k % 2 * 0x22);
            }
        } else {
#pragma unroll
            for (int k = 0; k < N; ++k) values[k] = widen(start[k]);
        }
    }

    __device__ auto operator[](int k) const { return values[k]; }
};

// Bit k of `own` is set if pixel k is this thread's to label, and of `counting` if it also counts.
template <class T, int N>
struct Group {
    const T* centres;
    u32 own, counting;

    __device__ Span<T, N> pixels() const { return Span<T, N>(centres); }
    __device__ Span<T, N> pixels_at(const T* start) const { return Span<T, N>(start); }
    __device__ bool counts(int k) const { return counting >> k & 1; }

    // Calls visit(k) for each pixel.
    template <class Visit>
    __device__ void each(Visit visit) const {
#pragma unroll
        for (int k = 0; k < N; ++k) visit(k);
    }

    // Hands a rule's sink label_of(k) for each pixel, with no branch. The group is at (y, x) of its patch.
    template <class Sink, class Label>
    __device__ void hand_over(Sink sink, int y, int x, Label label_of) const {
        each([&](int k) {
            const u32 labels[1] = {label_of(k)};
            sink(y, x + k, labels, counts(k) ? 1 : own >> k & 1 ? 0 : NOT_OWN);
        });
    }
};

// Returns the bits of those N places from this one on that count.
template <int N, class T>
__device__ u32 counting_bits(const View<T>& view, i64 place) {
    u32 left_out = 0;
    if (view.valid) {
        const Span<u8, N> valid(reinterpret_cast<const u8*>(view.valid) + place);
#pragma unroll
        for (int k = 0; k < N; ++k) left_out |= u32(!valid[k]) << k;
    }
    if (view.regions) {
#pragma unroll
        for (int k = 0; k < N; ++k) left_out |= u32(view.regions[place + k] != view.object) << k;
    }
    return ~left_out;
}

// Calls visit(y, x, group). A group that would pass the end of its row starts further left.
template <int N, class T, class Visit>
__device__ void each_group_of(const Inputs<T>& in, const Shape& shape, const Patch& patch, Visit visit) {
    const View<T> view(in, shape, patch);
    each_place(patch.rows, (patch.columns + N - 1) / N, [&](int y, int column) {
        const int first = column * N, x = min(first, shape.label_columns() - patch.left - N);
        const i64 place = i64(y) * shape.width + x;
        const u32 own = (1u << min(N, patch.columns - x)) - (1u << (first - x));
        visit(y, x, Group<T, N>{view.centres + place, own, own & counting_bits<N>(view, place)});
    });
}

// Calls visit(y, x, group) with groups of N pixels, or of one if the rows are shorter than that.
template <int N, class T, class Visit>
__device__ void each_group(const Inputs<T>& in, const Shape& shape, const Patch& patch, Visit visit) {
    if (shape.label_columns() >= N) each_group_of<N>(in, shape, patch, visit);
    else each_group_of<1>(in, shape, patch, visit);
}

#endif
