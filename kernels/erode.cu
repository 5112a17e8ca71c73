// Which neighbourhoods count: those that are unmasked, hold no NaN and lie in one object.
//
// A thread walks down a few columns. Along each row it counts the good pixels that have come one after
// another, and down each column the rows in which that count was a square's side.
#include "patches.cuh"

// These look at the bits, since consumer cards are slow to compare doubles.
__device__ inline bool is_nan(u8) { return false; }
__device__ inline bool is_nan(float pixel) { return __float_as_uint(pixel) << 1 > 0xffu << 24; }
__device__ inline bool is_nan(double pixel) { return u64(__double_as_longlong(pixel)) << 1 > u64(0x7ff) << 53; }

// pixels is null unless T is a float, and mask and regions may each be null. The mask has one plane if
// shape.one_mask is set.
// out: (tiles, height, width), at each square's top left corner. The rest is left unwritten.
template <class T>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    erode(const T* __restrict__ pixels, const bool* __restrict__ mask, const int* __restrict__ regions,
          const Shape shape, bool* out) {
    constexpr int ERODED_COLUMNS = 4;  // for a thread; plans/labels.py has the same number
    const Patch patch(shape);
    const int side = 2 * shape.reach + 1;
    const u8* bytes = reinterpret_cast<const u8*>(mask);  // NumPy's True is any byte but 0
    const auto walk = [&](bool has_mask, bool has_regions) {
        each_strip<ERODED_COLUMNS>(shape, patch, [&](int x, int top, int stop) {
            const i64 start = i64(top) * shape.width + x;
            i64 in_pixels = patch.first_pixel(shape) + start, in_mask = patch.first_valid(shape) + start;
            int good_rows[ERODED_COLUMNS] = {}, objects_above[ERODED_COLUMNS] = {};
#pragma unroll 1
            for (int y = top - (side - 1); y < stop; ++y, in_pixels += shape.width, in_mask += shape.width) {
                int good_pixels = 0, object = 0;
                const auto step = [&](i64 k) {
                    const int before = object;
                    if (has_regions) object = regions[in_pixels + k];
                    bool is_good = !has_mask || bytes[in_mask + k];
                    if constexpr (sizeof(T) > 1) is_good &= !is_nan(pixels[in_pixels + k]);
                    good_pixels = !is_good ? 0 : object == before ? good_pixels + 1 : 1;
                };
#pragma unroll 1
                for (i64 k = 0; k < side - 1; k += 2) step(k), step(k + 1);
#pragma unroll
                for (int k = 0; k < ERODED_COLUMNS; ++k) {
                    const bool exists = x + k < patch.columns;
                    if (exists) step(i64(side - 1) + k);
                    good_rows[k] = good_pixels < side ? 0 : object == objects_above[k] ? good_rows[k] + 1 : 1;
                    objects_above[k] = object;
                    if (exists && y >= top) out[in_pixels - i64(side - 1) * shape.width + k] = good_rows[k] >= side;
                }
            }
        });
    };
    // The loop is compiled once for each case.
    if (regions) walk(mask, true);
    else if (mask) walk(true, false);
    else walk(false, false);
}
