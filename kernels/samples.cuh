// Samples on a circle, interpolated with the whole-number weights of patterns/circle.py.
//
// A point between pixels mixes a square of four. The squares of a group's pixels overlap, so N
// samples take two rows of N + 1 pixels, and one reading of the point's weights.
//
// table: the number of points, the kind of code and what a point's weights add up to; a Point for
// each; then any lookup table. An inner ring follows the outer one.
#ifndef GPUTEX_SAMPLES_CUH
#define GPUTEX_SAMPLES_CUH

#include "groups.cuh"

// Returns a widened pixel times a weight, in a type that holds it: exactly, for integer pixels.
template <class T, class Value>
__device__ auto weighted(Value value, int weight) {
    if constexpr (sizeof(T) == 2) return i64(u64(u32(value)) * u32(weight));
    else return value * weight;
}

// A sample minus its centre, times what the weights add up to.
template <class T>
using Difference = decltype(weighted<T>(widen(T()), 0));

template <class T>
__device__ T magnitude(T difference) { return difference < 0 ? -difference : difference; }
__device__ inline double magnitude(double difference) { return fabs(difference); }

// The pixels that a group's samples are measured from.
template <class T, int N>
struct Centres {
    Difference<T> values[N];  // integers are weighted and negated, ready to start a sum

    __device__ Centres(const Span<T, N>& pixels, int unit_weight) {
#pragma unroll
        for (int k = 0; k < N; ++k) values[k] = IS_INTEGER<T> ? -weighted<T>(pixels[k], unit_weight) : pixels[k];
    }
};

struct Point {
    enum Place { ON_PIXEL, ON_COLUMN, BETWEEN_COLUMNS };

    int4 where;   // the offsets of the square's upper and lower left pixels, and the Place
    int4 weight;  // upper left, upper right, lower left, lower right

    // Each of these three calls visit(k, difference) for the N circles round `start` and the pixels after it.
    template <class T, int N, class Visit>
    __device__ void sample(const T* start, const Centres<T, N>& centres, Visit visit) const {
        if (where.z == ON_PIXEL) read(start, centres, visit);
        else if (IS_INTEGER<T> || where.z == BETWEEN_COLUMNS) interpolate<1>(start, centres, visit);
        else interpolate<0>(start, centres, visit);  // a weight of 0 would not keep out an infinity to the right
    }

    template <class T, int N, class Visit>
    __device__ void read(const T* start, const Centres<T, N>& centres, Visit visit) const {
        const Span<T, N> row(start + where.x);
#pragma unroll
        for (int k = 0; k < N; ++k) {
            if constexpr (IS_INTEGER<T>) visit(k, centres.values[k] + weighted<T>(row[k], weight.x));
            else visit(k, (row[k] - centres.values[k]) * weight.x);
        }
    }

    // The square's right column is RIGHT pixels from its left one.
    template <int RIGHT, class T, int N, class Visit>
    __device__ void interpolate(const T* start, const Centres<T, N>& centres, Visit visit) const {
        const Span<T, N + RIGHT> upper(start + where.x), lower(start + where.y);
#pragma unroll
        for (int k = 0; k < N; ++k) {
            const auto centre = centres.values[k];
            if constexpr (IS_INTEGER<T>) {
                visit(k, centre + weighted<T>(upper[k], weight.x) + weighted<T>(upper[k + RIGHT], weight.y) +
                             weighted<T>(lower[k], weight.z) + weighted<T>(lower[k + RIGHT], weight.w));
            } else {  // floats are added diagonal by diagonal, as in NumPy
                visit(k, ((upper[k] - centre) * weight.x + (lower[k + RIGHT] - centre) * weight.w) +
                             ((upper[k + RIGHT] - centre) * weight.y + (lower[k] - centre) * weight.z));
            }
        }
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
    __device__ const Point* all() const { return reinterpret_cast<const Point*>(table + 1); }
    __device__ Point operator[](int p) const { return all()[p]; }
    __device__ u32 entry(int index) const { return reinterpret_cast<const int*>(all() + count())[index]; }

    // Calls visit(k, difference) for each point of each pixel's circle, from the last point to the first.
    template <class T, int N, class Visit>
    __device__ void each_sample(const Group<T, N>& group, Visit visit) const {
        if (!group.counting) return;
        const Centres<T, N> centres(group.pixels(), unit_weight());
        const Point* point = all() + count();
#pragma unroll 1
        for (int left = count(); left; --left) Point(*--point).sample(group.centres, centres, visit);
    }
};

#endif
