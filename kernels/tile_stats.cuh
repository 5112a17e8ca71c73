// What some rules must know of a whole tile or object: its range and its means, as tile_stats.py
// defines them. tile_stats.cu adds them up as whole numbers, and a rule reads them from here.
//
// Floats are added in steps of a power of two. Integer pixels are added as they are, which gives the
// same labels with no floating point.
#ifndef GPUTEX_TILE_STATS_CUH
#define GPUTEX_TILE_STATS_CUH

#include "ranks.cuh"
#include "samples.cuh"

// Each slot is two rows, with a number for every unit. All start at 0.
enum Slot {
    EXTENT = 0,      // as extent.cuh stores it
    CENTRES = 2,     // the pixels' total, and their count
    MEDIANS = 4,     // the total and count of the pixels after a 3x3 median filter
    MAGNITUDES = 6,  // the total and count of a circle's absolute differences
    ENDS = 8,        // the extent as doubles
};

// Returns the exponent that frexp gives, but for denormal numbers.
__device__ inline int exponent_of(double value) {
    const int field = __double_as_longlong(value) >> 52 & 0x7ff;
    return value == 0 || field == 0x7ff ? 0 : field - 1022;
}

__device__ inline double power_of_two(int exponent) { return __longlong_as_double(i64(1023 + exponent) << 52); }

__device__ inline int bit_length(u64 number) {
    return number >> 32 ? 64 - __clz(u32(number >> 32)) : 32 - __clz(u32(number));
}

// A mean of pixels, as a height above an origin.
template <class T>
struct MeanPixel {
    using Value = decltype(widen(T()));
    Value origin, height;

    __device__ bool is_reached_by(Value pixel) const { return pixel - origin >= height; }
};

template <class T>
struct TileStats {
    const u64* own;
    i64 units, area;

    __device__ TileStats(const u64* stats, const Shape& shape, const Patch& patch)
        : own(stats + patch.unit), units(shape.units), area(patch.area) {}

    __device__ double low() const { return own[units] ? of_rank(~own[0], 0.0) : 0; }
    __device__ double high() const { return own[units] ? of_rank(own[units], 0.0) : 0; }

    // Returns the binary places that values of up to `span` can keep, if so many for each pixel are
    // to add up to 62 bits.
    __device__ int places(double span, int per_pixel) const {
        return min(52, 62 - bit_length(area * per_pixel)) - max(exponent_of(span), -960);
    }

    __device__ int pixel_places() const { return places(high() - low(), 1); }

    // Differences of integers are whole already, so they only ever lose places, in a very large tile.
    __device__ int magnitude_places(int unit_weight, int points) const {
        const int most = places((high() - low()) * unit_weight, points);
        return IS_INTEGER<T> ? min(most, 0) : most;
    }

    // Returns the least whole number of steps that is not below the mean.
    __device__ u64 mean_steps(Slot slot) const {
        const u64 count = max(own[(slot + 1) * units], u64(1));
        return (own[slot * units] + count - 1) / count;
    }

    __device__ MeanPixel<T> mean_pixel(Slot slot) const {
        if constexpr (IS_INTEGER<T>) return {0, int(mean_steps(slot))};
        else return {low(), double(mean_steps(slot)) * power_of_two(-pixel_places())};
    }

    __device__ Difference<T> mean_magnitude(int unit_weight, int points) const {
        const int places = magnitude_places(unit_weight, points);
        if constexpr (IS_INTEGER<T>) return mean_steps(MAGNITUDES) << -places;
        else return double(mean_steps(MAGNITUDES)) * power_of_two(-places);
    }
};

#endif
