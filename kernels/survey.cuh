// What some rules must know of a whole tile or object: its range and its means, as tile_stats.py
// defines them. survey.cu adds them up as whole numbers, and a rule reads them from here.
#ifndef GPUTEX_SURVEY_CUH
#define GPUTEX_SURVEY_CUH

#include "patches.cuh"
#include "ranks.cuh"

// The rows of a survey, each with a number for every unit. All start at 0.
enum Slot {
    EXTENT = 0,     // the inverted rank of the least value, and the rank of the greatest
    CENTRES = 2,    // a total of steps, and a count
    MEDIANS = 4,    // the same after a 3x3 median filter
    MAGNITUDES = 6, // the same of a circle's differences
    ENDS = 8,       // the extent as doubles
};

// As frexp gives it, but for denormal numbers.
__device__ inline int exponent_of(double value) {
    const int field = __double_as_longlong(value) >> 52 & 0x7ff;
    return value == 0 || field == 0x7ff ? 0 : field - 1022;
}

struct Survey {
    const u64* own;
    i64 units, area;
    double low = 0, high = 0;

    __device__ Survey(const u64* survey, const Shape& shape, const Patch& patch)
        : own(survey + patch.unit), units(shape.units), area(patch.area) {
        if (own[units]) low = of_rank(~own[0], 0.0), high = of_rank(own[units], 0.0);
    }

    // The steps in 1, such that so many values of up to `span` for each pixel add up to 62 bits.
    __device__ double scale(double span, int per_pixel) const {
        const int bits = min(52, 62 - exponent_of(double(area * per_pixel)));
        return __longlong_as_double(i64(1023 + bits - max(exponent_of(span), -960)) << 52);
    }

    __device__ double centre_scale() const { return scale(high - low, 1); }

    template <class T>
    __device__ double magnitude_scale(int unit_weight, int points) const {
        const double steps = scale((high - low) * unit_weight, points);
        return sizeof(T) <= 2 ? fmin(steps, 1.0) : steps;  // these differences are whole already
    }

    // The least whole step that is not below the mean.
    __device__ double mean(Slot slot, double scale) const {
        const u64 count = max(own[(slot + 1) * units], u64(1));
        return double((own[slot * units] + count - 1) / count) / scale;
    }
};

#endif
