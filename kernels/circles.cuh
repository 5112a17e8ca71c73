// The rules that compare samples on a circle.
//
// Each comparison is a subtraction, whose sign bit is shifted into a word. So a word's bits are set
// for the points that fail, and the last point ends up highest.
#ifndef GPUTEX_CIRCLES_CUH
#define GPUTEX_CIRCLES_CUH

#include "rules.cuh"
#include "samples.cuh"
#include "tile_stats.cuh"

// Returns the bits moved up by one, with a new last bit that is set unless value >= bound.
// The difference of two integers must fit their type.
__device__ inline u32 push_below(u32 bits, int value, int bound = 0) { return __funnelshift_l(value - bound, bits, 1); }
__device__ inline u32 push_below(u32 bits, i64 value, i64 bound = 0) {
    return push_below(bits, int((value - bound) >> 32));
}
__device__ inline u32 push_below(u32 bits, double value, double bound = 0) { return 2 * bits + !(value >= bound); }

// Whether a ring of bits changes at most twice. It changes an even number of times, so the step from
// its last bit to its first can be left out.
__device__ inline bool is_uniform(u32 bits, int points) {
    return __popc((bits ^ bits >> 1) & ~(~0u << (points - 1))) <= 2;
}

// Returns the riu2 label: the number of points that are not below, or points + 1.
__device__ inline u32 ones_code(u32 below, int points) {
    return points - (is_uniform(below, points) ? __popc(below) : -1);
}

__device__ inline u32 joint_code(u32 first_below, u32 second_below, bool is_bright, int points) {
    return (ones_code(first_below, points) * (points + 2) + ones_code(second_below, points)) * 2 + is_bright;
}

template <class T>
struct Circle : ScalarRule<T> {
    using ScalarRule<T>::ScalarRule;
    static constexpr bool HAS_WIDE_LABELS = true;
    enum Kind { BITS, ONES, ARC };

    __device__ static u32 code(const Points& points, Kind kind, u32 below) {
        const int n = points.count();
        if (kind == ONES) return ones_code(below, n);
        const u32 bits = below ^ ~0u >> (32 - n);
        if (kind == BITS) return bits;
        const u32 arc_starts = bits & ~(bits << 1 | bits >> (n - 1));
        return points.entry(is_uniform(bits, n) ? __popc(bits) * n + max(__ffs(arc_starts) - 1, 0) : n * n + 1);
    }

    template <class Sink>
    __device__ void label(const Patch& patch, u32, Sink sink) const {
        const Points points(this->in);
        each_group<GROUP<T>>(this->in, this->shape, patch, [&](int y, int x, const auto& group) {
            u32 below[GROUP<T>] = {};
            points.each_sample(group, [&](int k, auto difference) { below[k] = push_below(below[k], difference); });
            const auto code_as = [&](Kind kind) {
                group.hand_over(sink, y, x, [&](int k) { return code(points, kind, below[k]); });
            };
            if (points.kind() == ONES) code_as(ONES);
            else if (points.kind() == ARC) code_as(ARC);
            else code_as(BITS);
        });
    }
};

template <class T>
struct Completed : ScalarRule<T> {
    using ScalarRule<T>::ScalarRule;

    template <class Sink>
    __device__ void label(const Patch& patch, u32, Sink sink) const {
        const Points points(this->in);
        const TileStats<T> stats(this->in.stats, this->shape, patch);
        const MeanPixel<T> mean_centre = stats.mean_pixel(CENTRES);
        const Difference<T> mean_magnitude = stats.mean_magnitude(points.unit_weight(), points.count());
        each_group<GROUP<T>>(this->in, this->shape, patch, [&](int y, int x, const auto& group) {
            u32 below[GROUP<T>] = {}, small[GROUP<T>] = {};
            points.each_sample(group, [&](int k, auto difference) {
                below[k] = push_below(below[k], difference);
                small[k] = push_below(small[k], magnitude(difference), mean_magnitude);
            });
            const auto centres = group.pixels();
            group.hand_over(sink, y, x, [&](int k) {
                return joint_code(below[k], small[k], mean_centre.is_reached_by(centres[k]), points.count());
            });
        });
    }
};

// The pixels, `inner` and `base` are median-filtered: for the ring, the inner ring and the centre.
// The kind is 1 if there is an inner ring. A ring has eight points, and the even ones lie on pixels.
template <class T>
struct MedianRings : ScalarRule<T> {
    using ScalarRule<T>::ScalarRule;
    using Ring = Difference<T>[8];
    static constexpr int BLOCKS = 2;  // each pixel's whole ring is kept in registers

    template <class Sink>
    __device__ void label(const Patch& patch, u32, Sink sink) const {
        constexpr int N = GROUP<T> / 2;
        const Inputs<T>& in = this->in;
        const Points points(in);
        const MeanPixel<T> mean_centre = TileStats<T>(in.stats, this->shape, patch).mean_pixel(MEDIANS);
        each_group<N>(in, this->shape, patch, [&](int y, int x, const auto& group) {
            const i64 place = group.centres - in.pixels;
            const auto bases = group.pixels_at(in.base + place);
            const Centres centres(bases, points.unit_weight());
            Ring rings[N] = {};
            u32 below_inner[N] = {};
            // Samples move up their rings as new ones come, since registers cannot be indexed by a loop.
            const auto take = [&](int p, bool is_on_pixel) {
                const auto sample = [&](const T* start, const Point& point, auto visit) {
                    if (is_on_pixel) point.read(start, centres, visit);
                    else point.interpolate<1>(start, centres, visit);
                };
                Difference<T> inner[N] = {};
                if (points.kind()) sample(in.inner + place, points[8 + p], [&](int k, auto value) { inner[k] = value; });
                sample(group.centres, points[p], [&](int k, auto value) {
#pragma unroll
                    for (int i = 7; i > 0; --i) rings[k][i] = rings[k][i - 1];
                    rings[k][0] = value;
                    below_inner[k] = push_below(below_inner[k], value, inner[k]);
                });
            };
            constexpr int UNROLL = IS_INTEGER<T> ? 4 : 1;  // floats would run out of registers
#pragma unroll UNROLL
            for (int p = 7; p > 0; p -= 2) {
                take(p, false);
                take(p - 1, true);
            }
            group.hand_over(sink, y, x, [&](int k) {
                return joint_code(below_mean(rings[k]), below_inner[k], mean_centre.is_reached_by(bases[k]), 8);
            });
        });
    }

    // Returns the bits of the samples that are below their mean.
    __device__ static u32 below_mean(const Ring& ring) {
        using Sum = decltype(ring[0] + i64());
        const auto opposites = [&](int p) { return Sum(ring[p]) + ring[p + 4]; };
        const Sum total = (opposites(0) + opposites(2)) + (opposites(1) + opposites(3));
        Difference<T> mean;
        if constexpr (IS_INTEGER<T>) mean = (total + 7) >> 3;  // rounded up
        else mean = total / 8;
        u32 below = 0;
#pragma unroll
        for (int p = 7; p >= 0; --p) below = push_below(below, ring[p], mean);
        return below;
    }
};

#endif
