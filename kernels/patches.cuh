// How a stack's labels are shared out. A team is one row of a block's threads, and labels one
// patch: a whole small tile, or a rectangle of a large one. So small tiles share a block, and a
// large image spans many.
#ifndef GPUTEX_PATCHES_CUH
#define GPUTEX_PATCHES_CUH

#include "common.cuh"

struct Shape {
    int tiles, height, width;       // of the pixels
    int reach, size;                // of the rule
    int patch_rows, patch_columns;  // of a full patch
    int run;                        // rows that a thread of a packed rule walks down

    __device__ int label_rows() const { return height - 2 * reach; }
    __device__ int label_columns() const { return width - 2 * reach; }
};

// What a rule is made from. Any but the pixels may be null.
template <class Pixel>
struct Inputs {
    const Pixel* pixels;    // (tiles, height, width)
    const bool* valid;      // (tiles, label rows, label columns): which labels count
    const uint4* table;     // the rule's whole numbers, as rules.py packs them
    const double* numbers;  // the rule's real numbers
    const double* limits;   // (tiles, 3), from tile_stats.py
};

// The arguments that every labelling kernel starts with, and the Inputs made of them.
#define LABELLING_ARGUMENTS(Pixel)                                                   \
    const Pixel* __restrict__ pixels, const bool* __restrict__ valid,                \
        const uint4* __restrict__ table, const double* __restrict__ numbers,         \
        const double* __restrict__ limits, const Shape shape
#define LABELLING_INPUTS {pixels, valid, table, numbers, limits}

// This team's patch. A team past the last patch gets one with no rows.
struct Patch {
    int tile, top, left, rows, columns;
    bool is_whole_tile;

    __device__ explicit Patch(const Shape& shape) {
        const u32 down = (shape.label_rows() - 1) / shape.patch_rows + 1;
        const u32 across = (shape.label_columns() - 1) / shape.patch_columns + 1;
        const u32 number = blockIdx.x * blockDim.y + threadIdx.y;
        const bool exists = number / (down * across) < u32(shape.tiles);
        tile = exists ? number / (down * across) : 0;
        top = number / across % down * shape.patch_rows;
        left = number % across * shape.patch_columns;
        rows = exists ? min(shape.patch_rows, shape.label_rows() - top) : 0;
        columns = min(shape.patch_columns, shape.label_columns() - left);
        is_whole_tile = down * across == 1;
    }

    // Where the patch starts in the pixels (at the corner of its first neighbourhood) and labels.
    __device__ i64 first_pixel(const Shape& shape) const {
        return (i64(tile) * shape.height + top) * shape.width + left;
    }

    __device__ i64 first_label(const Shape& shape) const {
        return (i64(tile) * shape.label_rows() + top) * shape.label_columns() + left;
    }
};

// Calls visit(y, x, centre, counts) for each label of the patch, neighbouring threads side by side.
template <class Pixel, class Visit>
__device__ void each_pixel(const Inputs<Pixel>& in, const Shape& shape, const Patch& patch,
                           Visit visit) {
    const Pixel* centres =
        in.pixels + patch.first_pixel(shape) + i64(shape.reach) * shape.width + shape.reach;
    const i64 first_label = patch.first_label(shape);
    const int down = blockDim.x / patch.columns, across = blockDim.x % patch.columns;
    int y = threadIdx.x / patch.columns, x = threadIdx.x % patch.columns;
    while (y < patch.rows) {
        const bool counts = !in.valid || in.valid[first_label + i64(y) * shape.label_columns() + x];
        visit(y, x, centres + i64(y) * shape.width + x, counts);
        y += down;
        x += across;
        if (x >= patch.columns) x -= patch.columns, ++y;
    }
}

#endif
