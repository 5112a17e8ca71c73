// The square and grey rules of rules.py for any pixel type, any mask and objects. Floating-point
// steps give the NumPy backend's results, and fused multiply-add is off, so the labels are the same.
//
// For a square rule a thread walks down one column and keeps three rows of three pixels in
// registers, so it loads and converts three pixels for each label.
#ifndef GPUTEX_RULES_CUH
#define GPUTEX_RULES_CUH

#include "patches.cuh"

// Every rule has `label(patch, masked, sink)`, which calls sink(y, x, labels, count) with an array of
// RUN labels that start at (y, x) of the patch. Only the first `count` exist. A masked label is
// either left out of that count, or is `masked`. Only rules on circles give the count NOT_OWN.
template <class T>
struct ScalarRule {
    using Pixel = T;
    static constexpr int RUN = 1;
    static constexpr int BLOCKS = MIN_BLOCKS;       // that its registers must leave room for on a processor
    static constexpr bool HAS_WIDE_LABELS = false;  // too many for 16 bits, or for a histogram in shared memory
    const Inputs<T> in;
    const Shape shape;

    __device__ ScalarRule(const Inputs<T>& in, const Shape& shape, Arena&) : in(in), shape(shape) {}

    __device__ u32 entry(u32 index) const { return reinterpret_cast<const u16*>(in.table)[index]; }

    // Labels by code(ring, centre), of the values that read(pixel) gives. The ring runs clockwise from
    // the top left.
    template <class Read, class Code, class Sink>
    __device__ void label_squares(const Patch& patch, Read read, Code code, Sink sink) const {
        const View<T> view(in, shape, patch);
        const auto walk = [&](auto counts) {
            each_strip<1>(shape, patch, [&](int x, int top, int stop) {
                struct Row {
                    decltype(read(T())) left, middle, right;
                    T centre;
                };
                i64 place = i64(top) * shape.width + x;
                const T* next = view.centres + place - shape.width;
                const auto load = [&] {
                    const Row row{read(next[-1]), read(next[0]), read(next[1]), next[0]};
                    next += shape.width;
                    return row;
                };
                Row a = load(), b = load();
                constexpr int UNROLL = sizeof(T) < 8 ? 3 : 1;  // three rows need no moving, but more registers
#pragma unroll UNROLL
                for (int y = top; y < stop; ++y, place += shape.width) {
                    const Row c = load();
                    const decltype(a.left) ring[8] = {a.left,  a.middle, a.right, b.right,
                                                      c.right, c.middle, c.left,  b.left};
                    const u32 labels[1] = {entry(code(ring, b.middle, b.centre))};
                    sink(y, x, labels, int(counts(place)));
                    a = b, b = c;
                }
            });
        };
        // The loop is compiled once for each case.
        if (view.regions) walk([&](i64 place) { return view.counts(place); });
        else if (view.valid) walk([&](i64 place) { return view.valid[place]; });
        else walk([](i64) { return true; });
    }
};

template <class T>
struct Binary : ScalarRule<T> {
    using ScalarRule<T>::ScalarRule;

    template <class Sink>
    __device__ void label(const Patch& patch, u32, Sink sink) const {
        const auto code = [](const auto& ring, auto centre, T) {
            u32 bits = 0;
#pragma unroll
            for (int k = 0; k < 8; ++k) bits |= u32(ring[k] >= centre) << k;
            return bits;
        };
        this->label_squares(patch, [](T pixel) { return widen(pixel); }, code, sink);
    }
};

// table: 6,562 labels (one is padding). For integers, then a share of the centre in 32 binary places,
// and a constant: the band reaches their sum either way.
// numbers: sigma's numerator and denominator, the threshold, and the zero. Only floats take a zero.
template <class T>
struct Ternary : ScalarRule<T> {
    using ScalarRule<T>::ScalarRule;
    static constexpr int BLOCKS = sizeof(T) < 8 ? MIN_BLOCKS : 2;  // doubles need more registers than three allow

    template <class Sink>
    __device__ void label(const Patch& patch, u32, Sink sink) const {
        const auto wide = [](T pixel) { return widen(pixel); };
        if constexpr (sizeof(T) <= 2) {
            const u32* band = reinterpret_cast<const u32*>(this->in.table) + 6562 / 2;
            const u32 share = band[0], constant = band[1];
            const auto code = [=](const int (&ring)[8], int centre, T) {
                const int margin = __umulhi(centre, share) + constant, low = centre - margin, high = centre + margin;
                // The top byte of a negative difference is 255, which is -1 in a sum's last byte. Five
                // digits fit in that byte. Each gains 1 for either end of the band that it passes.
                u32 parts[2] = {};
#pragma unroll
                for (u32 k = 0, weight = 1; k < 8; ++k, weight = k == 5 ? 1 : 3 * weight) {
                    parts[k / 5] = dot_bytes(u32(low - 1 - ring[k]), -weight << 24, parts[k / 5]);
                    parts[k / 5] = dot_bytes(u32(high - ring[k]), -weight << 24, parts[k / 5]);
                }
                return dot_bytes(parts[1], 243u, parts[0] % 256);
            };
            this->label_squares(patch, wide, code, sink);
        } else {
            const double p = this->in.numbers[0], q = this->in.numbers[1], t = this->in.numbers[2];
            const double zero = this->in.numbers[3];
            const auto by_threshold = [=](const double (&ring)[8], double centre, T) {
                return digits(ring, [=](double n) { return n > centre - t; }, [=](double n) { return n >= centre + t; });
            };
            // A float32 times q is exact, so its band is compared in those units, with no division.
            constexpr bool SCALES = sizeof(T) == 4;
            const auto by_sigma = [=](const double (&ring)[8], double centre, T pixel) {
                const double margin = p != 0 ? fabs(widen(pixel) - zero) * p : 0;
                const double low = SCALES ? centre - margin : (centre * q - margin) / q;
                const double high = SCALES ? centre + margin : (centre * q + margin) / q;
                return digits(ring, [=](double n) { return n >= low; }, [=](double n) { return n > high; });
            };
            if (t != 0) this->label_squares(patch, wide, by_threshold, sink);
            else this->label_squares(patch, [=](T pixel) { return widen(pixel) * (SCALES ? q : 1); }, by_sigma, sink);
        }
    }

    template <class Low, class High>
    __device__ static u32 digits(const double (&ring)[8], Low passes_low, High passes_high) {
        u32 code = 0;
#pragma unroll
        for (int k = 0, weight = 1; k < 8; ++k, weight *= 3)
            code += (passes_low(ring[k]) ? weight : 0) + (passes_high(ring[k]) ? weight : 0);
        return code;
    }
};

// numbers: low and high, unless each unit has its own limits.
template <class T>
struct Bins : ScalarRule<T> {
    using ScalarRule<T>::ScalarRule;

    template <class Sink>
    __device__ void label(const Patch& patch, u32, Sink sink) const {
        const double* ends = this->in.limits ? this->in.limits + 3 * i64(patch.unit) : this->in.numbers;
        const double low = ends[0], high = ends[1], size = this->shape.size;
        each_pixel(this->in, this->shape, patch, [&](int y, int x, const T* centre, bool counts) {
            const double bin = high > low ? (widen(*centre) - low) * size / (high - low) : 0;
            const u32 labels[1] = {u32(fmin(fmax(bin, 0.0), size - 1))};
            sink(y, x, labels, int(counts));
        });
    }
};

#endif
