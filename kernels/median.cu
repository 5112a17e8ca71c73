// A median filter over whole square windows, for MRELBP.
//
// A 3x3 window goes through a sorting network. In a larger one, a thread takes the centre as a guess
// and counts the pixels below and above it. While it counts, it notes a next guess on each side among
// the values not yet ruled out. That is quickselect with no array, so nothing leaves the registers.
#include "patches.cuh"

// Turns a pixel's bits into a signed number in the pixels' order, and back.
__device__ inline int flipped(int bits) { return bits ^ (bits >> 31 & 0x7fffffff); }
__device__ inline i64 flipped(i64 bits) { return bits ^ (bits >> 63 & 0x7fffffffffffffff); }
__device__ inline int key_of(u8 pixel) { return pixel; }
__device__ inline int key_of(u16 pixel) { return pixel; }
__device__ inline int key_of(float pixel) { return flipped(int(__float_as_uint(pixel))); }
__device__ inline i64 key_of(double pixel) { return flipped(i64(__double_as_longlong(pixel))); }
__device__ inline void store(u8* to, int key) { *to = key; }
__device__ inline void store(u16* to, int key) { *to = key; }
__device__ inline void store(float* to, int key) { *to = __uint_as_float(flipped(key)); }
__device__ inline void store(double* to, i64 key) { *to = __longlong_as_double(flipped(key)); }

template <class Key>
struct Sorted {
    Key low, middle, high;

    __device__ Sorted(Key a, Key b, Key c)
        : low(min(min(a, b), c)), middle(max(min(a, b), min(max(a, b), c))), high(max(max(a, b), c)) {}
};

// A thread walks down a column and sorts each row of three once. The median of three sorted rows is
// that of their greatest low, their middle middle and their least high.
template <class T>
__device__ void median_of_nine(const T* corner, const Shape& shape, const Patch& patch, T* out) {
    using Three = Sorted<decltype(key_of(T()))>;
    each_strip<1>(shape, patch, [&](int x, int top, int stop) {
        const auto row = [&](int y) {
            const T* left = corner + i64(y) * shape.width + x;
            return Three(key_of(left[0]), key_of(left[1]), key_of(left[2]));
        };
        Three a = row(top), b = row(top + 1);
        for (int y = top; y < stop; ++y) {
            const Three c = row(y + 2);
            const Three last(Three(a.low, b.low, c.low).high, Three(a.middle, b.middle, c.middle).middle,
                             Three(a.high, b.high, c.high).low);
            store(out + i64(y) * shape.width + x, last.middle);
            a = b, b = c;
        }
    });
}

// out: in the pixels' shape, at the centre of each window that reaches shape.reach. The rest is left unwritten.
template <class T>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS) median(const T* __restrict__ pixels, const Shape shape, T* out) {
    const Patch patch(shape);
    const int r = shape.reach, half = (2 * r + 1) * (2 * r + 1) / 2;
    out += patch.first_pixel(shape) + i64(r) * shape.width + r;
    if (r == 1) return median_of_nine(pixels + patch.first_pixel(shape), shape, patch, out);
    each_pixel(Inputs<T>{pixels}, shape, patch, [&](int y, int x, const T* centre, bool) {
        T guess = *centre;
        auto floor = widen(guess), ceiling = floor;  // the median lies strictly between them
        bool has_floor = false, has_ceiling = false;
        while (true) {
            const auto value = widen(guess);
            T lower = guess, higher = guess;
            int below = 0, above = 0;
            for (int dy = -r; dy <= r; ++dy) {
                const T* row = centre + i64(dy) * shape.width;
                for (int dx = -r; dx <= r; ++dx) {
                    const auto other = widen(row[dx]);
                    below += other < value;
                    above += other > value;
                    if (other < value && (!has_floor || other > floor)) lower = row[dx];
                    if (other > value && (!has_ceiling || other < ceiling)) higher = row[dx];
                }
            }
            if (below > half) ceiling = value, has_ceiling = true, guess = lower;
            else if (above > half) floor = value, has_floor = true, guess = higher;
            else break;
        }
        out[i64(y) * shape.width + x] = guess;
    });
}
