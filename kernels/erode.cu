// Which neighbourhoods count: those that are unmasked, hold no NaN and lie in one object.
//
// A thread walks down one column. It checks one row of the square at each step, and counts how many
// good rows have come one after another.
#include "patches.cuh"

// pixels, mask and regions may each be null. The mask has one plane if shape.one_mask is set.
// out: (tiles, height, width), at each square's top left corner. The rest is left unwritten.
template <class T>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    erode(const T* __restrict__ pixels, const bool* __restrict__ mask, const int* __restrict__ regions,
          const Shape shape, bool* out) {
    const Patch patch(shape);
    const i64 first = patch.first_pixel(shape), first_valid = patch.first_valid(shape);
    const int side = 2 * shape.reach + 1;
    const u8* bytes = reinterpret_cast<const u8*>(mask);  // NumPy's True is any byte but 0
    each_strip<1>(shape, patch, [&](int x, int top, int stop) {
        int good_rows = 0, object = 0;
        for (int y = top; y < stop + side - 1; ++y) {
            const i64 place = i64(y) * shape.width + x, at = first + place;
            if (regions && regions[at] != object) object = regions[at], good_rows = 0;
            bool is_good = true;
            for (int k = 0; k < side; ++k) {
                if (mask) is_good &= bytes[first_valid + place + k] != 0;
                if (pixels) is_good &= widen(pixels[at + k]) == widen(pixels[at + k]);
                if (regions) is_good &= regions[at + k] == object;
            }
            good_rows = is_good ? good_rows + 1 : 0;
            if (y >= top + side - 1) out[at - i64(side - 1) * shape.width] = good_rows >= side;
        }
    });
}
