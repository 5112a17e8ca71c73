// The rules that sample interpolated circles.
//
// A thread takes a few pixels that lie side by side, so that it reads each point's offsets and
// weights, and works out its addresses, once for them all.
//
// table: the number of points, the kind of code, what a point's weights add up to, each point's four
// offsets in the image and four weights, then any lookup table. An inner ring follows the outer one.
#ifndef GPUTEX_CIRCLES_CUH
#define GPUTEX_CIRCLES_CUH

#include "rules.cuh"
#include "survey.cuh"

// A pixel in a type that holds it times a weight, exactly if it is an integer.
__device__ inline int weighable(u8 pixel) { return pixel; }
__device__ inline i64 weighable(u16 pixel) { return pixel; }
__device__ inline double weighable(float pixel) { return widen(pixel); }
__device__ inline double weighable(double pixel) { return pixel; }

template <class T>
__device__ T size_of(T difference) { return max(difference, -difference); }
__device__ inline double size_of(double difference) { return fabs(difference); }

// The bits moved up by one, with a new last bit that is set unless the value is at least 0.
__device__ inline u32 with_sign(u32 bits, int value) { return __funnelshift_l(value, bits, 1); }
__device__ inline u32 with_sign(u32 bits, i64 value) { return with_sign(bits, int(value >> 32)); }
__device__ inline u32 with_sign(u32 bits, double value) { return 2 * bits + !(value >= 0); }

struct Point {
    int4 at, weight;

    __device__ bool is_on_pixel() const { return at.x == at.y; }

    // The sum of the weights times (the interpolated value - base). Whole numbers may be added in any order.
    template <bool ON_PIXEL, class T>
    __device__ auto sample(const T* centre, int k, T base, int unit_weight) const {
        using Sum = decltype(weighable(base));
        const auto term = [&](int i, int w) {
            if constexpr (sizeof(T) <= 2) return Sum(u64(u32((centre + i)[k])) * u32(w));
            else return (weighable((centre + i)[k]) - weighable(base)) * w;
        };
        const Sum start = weighable(base) * -unit_weight;
        if constexpr (ON_PIXEL) return sizeof(T) <= 2 ? start + term(at.x, weight.x) : term(at.x, weight.x);
        else if constexpr (sizeof(T) <= 2)
            return start + term(at.x, weight.x) + term(at.y, weight.y) + term(at.z, weight.z) + term(at.w, weight.w);
        else return (term(at.x, weight.x) + term(at.y, weight.y)) + (term(at.z, weight.z) + term(at.w, weight.w));
    }
};

struct Points {
    const int4* table;
    int4 head;

    template <class T>
    __device__ explicit Points(const Inputs<T>& in) : table(reinterpret_cast<const int4*>(in.table)), head(*table) {}

    __device__ int count() const { return head.x; }
    __device__ int kind() const { return head.y; }
    __device__ int unit_weight() const { return head.z; }
    __device__ u32 others(u32 bits) const { return bits ^ ~0u >> (32 - count()); }
    __device__ Point operator[](int p) const { return {table[1 + 2 * p], table[2 + 2 * p]}; }
    __device__ u32 entry(int index) const { return reinterpret_cast<const int*>(table + 1 + 2 * count())[index]; }

    template <class T>
    __device__ auto sample(const T* centre, int p, T base) const {
        const Point point = (*this)[p];
        return point.is_on_pixel() ? point.sample<true>(centre, 0, base, unit_weight())
                                   : point.sample<false>(centre, 0, base, unit_weight());
    }
};

template <class T>
constexpr int GROUP = sizeof(T) <= 2 ? 4 : 2;

// N pixels side by side. Bit k of `own` is set if pixel k is this thread's, and of `counting` if it also counts.
template <class T, int N>
struct Group {
    const T* centres;
    u32 own, counting;

    // Calls visit(k, difference) for each point of each pixel's circle, from the last point to the first.
    template <class Visit>
    __device__ void each_sample(const Points& points, Visit visit) const {
        if (!counting) return;
        T bases[N];
#pragma unroll
        for (int k = 0; k < N; ++k) bases[k] = centres[k];
#pragma unroll 1
        for (int p = points.count() - 1; p >= 0; --p) {
            const Point point = points[p];
            if (point.is_on_pixel()) {
#pragma unroll
                for (int k = 0; k < N; ++k) visit(k, point.sample<true>(centres, k, bases[k], points.unit_weight()));
            } else {
#pragma unroll
                for (int k = 0; k < N; ++k) visit(k, point.sample<false>(centres, k, bases[k], points.unit_weight()));
            }
        }
    }

    // Calls visit(k, counts) for each pixel that is this thread's.
    template <class Visit>
    __device__ void each_label(Visit visit) const {
#pragma unroll
        for (int k = 0; k < N; ++k)
            if (own >> k & 1) visit(k, counting >> k & 1);
    }
};

// Calls visit(y, x, group). A group that would pass the end of its row starts further left.
template <int N, class T, class Visit>
__device__ void each_group_of(const Inputs<T>& in, const Shape& shape, const Patch& patch, Visit visit) {
    const View<T> view(in, shape, patch);
    each_place(patch.rows, (patch.columns + N - 1) / N, [&](int y, int column) {
        const int first = column * N, x = min(first, shape.label_columns() - patch.left - N);
        const i64 place = i64(y) * shape.width + x;
        Group<T, N> group{view.centres + place, 0, 0};
#pragma unroll
        for (int k = 0; k < N; ++k)
            if (x + k >= first && x + k < patch.columns)
                group.own |= 1 << k, group.counting |= view.counts(place + k) << k;
        visit(y, x, group);
    });
}

template <class T, class Visit>
__device__ void each_group(const Inputs<T>& in, const Shape& shape, const Patch& patch, Visit visit) {
    if (shape.label_columns() >= GROUP<T>) each_group_of<GROUP<T>>(in, shape, patch, visit);
    else each_group_of<1>(in, shape, patch, visit);
}

// The bits at which an arc of ones starts. A uniform circle has at most one.
__device__ inline u32 arc_starts(u32 bits, int points) {
    return bits & ~(bits << 1 | bits >> (points - 1));
}

__device__ inline u32 ones_code(u32 bits, int points) {
    return __popc(arc_starts(bits, points)) > 1 ? points + 1 : __popc(bits);
}

__device__ inline u32 joint_code(u32 first, u32 second, bool third, int points) {
    return (ones_code(first, points) * (points + 2) + ones_code(second, points)) * 2 + third;
}

template <class T>
struct Circle : ScalarRule<T> {
    using ScalarRule<T>::ScalarRule;
    static constexpr bool HAS_WIDE_LABELS = true;
    enum Kind { BITS, ONES, ARC };

    __device__ static u32 code(const Points& points, u32 bits) {
        const int n = points.count();
        if (points.kind() == BITS) return bits;
        if (points.kind() == ONES) return ones_code(bits, n);
        const u32 starts = arc_starts(bits, n);
        return points.entry(__popc(starts) > 1 ? n * n + 1 : __popc(bits) * n + max(__ffs(starts) - 1, 0));
    }

    template <class Sink>
    __device__ void label(const Patch& patch, u32, Sink sink) const {
        const Points points(this->in);
        each_group(this->in, this->shape, patch, [&](int y, int x, const auto& group) {
            u32 below[GROUP<T>] = {};
            group.each_sample(points, [&](int k, auto difference) { below[k] = with_sign(below[k], difference); });
            group.each_label([&](int k, bool counts) {
                const u32 labels[1] = {code(points, points.others(below[k]))};
                sink(y, x + k, labels, int(counts));
            });
        });
    }
};

template <class T>
struct Completed : ScalarRule<T> {
    using ScalarRule<T>::ScalarRule;

    template <class Sink>
    __device__ void label(const Patch& patch, u32, Sink sink) const {
        const Points points(this->in);
        const Survey known(this->in.facts, this->shape, patch);
        const double low = known.low, mean_centre = known.mean(CENTRES, known.centre_scale());
        const decltype(weighable(T())) mean_size =
            known.mean(MAGNITUDES, known.magnitude_scale<T>(points.unit_weight(), points.count()));
        each_group(this->in, this->shape, patch, [&](int y, int x, const auto& group) {
            u32 below[GROUP<T>] = {}, sizes[GROUP<T>] = {};
            group.each_sample(points, [&](int k, auto difference) {
                below[k] = with_sign(below[k], difference);
                sizes[k] = 2 * sizes[k] + (size_of(difference) >= mean_size);
            });
            group.each_label([&](int k, bool counts) {
                const bool bright = widen(group.centres[k]) - low >= mean_centre;
                const u32 labels[1] = {joint_code(points.others(below[k]), sizes[k], bright, points.count())};
                sink(y, x + k, labels, int(counts));
            });
        });
    }
};

// The pixels, `inner` and `base` are median-filtered: for the ring, the inner ring and the centre.
// The kind is 1 if there is an inner ring.
template <class T>
struct MedianRings : ScalarRule<T> {
    using ScalarRule<T>::ScalarRule;

    template <class Sink>
    __device__ void label(const Patch& patch, u32, Sink sink) const {
        const Inputs<T>& in = this->in;
        const Points points(in);
        const Survey known(in.facts, this->shape, patch);
        const double low = known.low, mean_centre = known.mean(MEDIANS, known.centre_scale());
        each_pixel(in, this->shape, patch, [&](int y, int x, const T* outer, bool counts) {
            u32 labels[1] = {0};
            if (counts) {
                const T base = in.base[outer - in.pixels];
                labels[0] = code(points, outer, in.inner + (outer - in.pixels), base, widen(base) - low >= mean_centre);
            }
            sink(y, x, labels, int(counts));
        });
    }

    __device__ static u32 code(const Points& points, const T* outer, const T* inner, T base, bool bright) {
        double ring[8];
        u32 above = 0, radial = 0;
#pragma unroll
        for (int p = 0; p < 8; ++p) {
            ring[p] = points.sample(outer, p, base);
            radial |= u32(ring[p] >= (points.kind() ? points.sample(inner, 8 + p, base) : 0)) << p;
        }
        const double mean = (((ring[0] + ring[4]) + (ring[2] + ring[6])) +
                             ((ring[1] + ring[5]) + (ring[3] + ring[7]))) / 8;
#pragma unroll
        for (int p = 0; p < 8; ++p) above |= u32(ring[p] >= mean) << p;
        return joint_code(above, radial, bright, 8);
    }
};

#endif
