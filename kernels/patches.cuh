// How a stack's labels are shared out. A team is one row of a block's threads, and labels one
// patch: a whole small tile, or a rectangle of a large one. So small tiles share a block, and a
// large image spans many.
//
// The objects of an image have their patches listed in a table, so any mix of sizes is one launch.
#ifndef GPUTEX_PATCHES_CUH
#define GPUTEX_PATCHES_CUH

#include "common.cuh"

struct Shape {
    int tiles, height, width;       // of the pixels
    int reach, size;                // of the rule
    int patch_rows, patch_columns;  // of a full patch
    int run;                        // rows that a thread walks down
    int units, listed;              // the tiles or objects that get a result; the rows of the table
    int one_mask;                   // whether all tiles share one plane of `valid`

    __device__ int label_rows() const { return height - 2 * reach; }
    __device__ int label_columns() const { return width - 2 * reach; }
};

// What a rule is made from. Any but the pixels may be null.
template <class Pixel>
struct Inputs {
    const Pixel* pixels;    // (tiles, height, width)
    const bool* valid;      // the same: whether the neighbourhood with this top left corner counts
    const uint4* table;     // the rule's whole numbers, as rules.py packs them
    const double* numbers;  // the rule's real numbers
    const double* limits;   // (units, 3), from tile_stats.py
    const u64* stats;       // see tile_stats.cuh
    const Pixel *inner, *base;  // more images in the pixels' shape
    const int* regions;     // (height, width): each pixel's object
    const i64* patches;     // (listed, 7): unit, object, area, and a box of centres: top, left, bottom, right
};

// The arguments that every labelling kernel starts with, and the Inputs made of them.
#define LABELLING_ARGUMENTS(Pixel)                                                   \
    const Pixel* __restrict__ pixels, const bool* __restrict__ valid,                \
        const uint4* __restrict__ table, const double* __restrict__ numbers,         \
        const double* __restrict__ limits, const u64* stats,                         \
        const Pixel* __restrict__ inner, const Pixel* __restrict__ base,             \
        const int* __restrict__ regions, const i64* __restrict__ patches, const Shape shape
#define LABELLING_INPUTS {pixels, valid, table, numbers, limits, stats, inner, base, regions, patches}

// The count that goes with a label which is another thread's to write or count. See rules.cuh.
constexpr int NOT_OWN = -1;

// This team's patch. A team past the last patch gets one with no rows.
struct Patch {
    int tile = 0, unit = 0, object = 0, top = 0, left = 0, rows = 0, columns = 1;
    i64 area = 1;  // of its tile, or of the tile that its object would be cut out as
    bool is_whole_tile = false;

    __device__ explicit Patch(const Shape& shape, const i64* table = nullptr) {
        const u32 number = blockIdx.x * blockDim.y + threadIdx.y;
        if (!table) of_tiles(shape, number);
        else if (number < u32(shape.listed)) of_object(shape, table + 7 * i64(number));
    }

    __device__ void of_tiles(const Shape& shape, u32 number) {
        const u32 down = (shape.label_rows() - 1) / shape.patch_rows + 1;
        const u32 across = (shape.label_columns() - 1) / shape.patch_columns + 1;
        const bool exists = number / (down * across) < u32(shape.tiles);
        unit = tile = exists ? number / (down * across) : 0;
        top = number / across % down * shape.patch_rows;
        left = number % across * shape.patch_columns;
        rows = exists ? min(shape.patch_rows, shape.label_rows() - top) : 0;
        columns = min(shape.patch_columns, shape.label_columns() - left);
        area = i64(shape.height) * shape.width;
        is_whole_tile = down * across == 1;
    }

    __device__ void of_object(const Shape& shape, const i64* row) {
        unit = row[0], object = row[1], area = row[2];
        top = max(int(row[3]) - shape.reach, 0), left = max(int(row[4]) - shape.reach, 0);
        const int tall = min(int(row[5]) - shape.reach, shape.label_rows()) - top;
        const int wide = min(int(row[6]) - shape.reach, shape.label_columns()) - left;
        if (tall > 0 && wide > 0) rows = tall, columns = wide;
    }

    // Where the patch starts in the pixels (at the corner of its first neighbourhood), mask and labels.
    __device__ i64 first_pixel(const Shape& shape) const {
        return (i64(tile) * shape.height + top) * shape.width + left;
    }

    __device__ i64 first_valid(const Shape& shape) const {
        return shape.one_mask ? i64(top) * shape.width + left : first_pixel(shape);
    }

    __device__ i64 first_label(const Shape& shape) const {
        return (i64(tile) * shape.label_rows() + top) * shape.label_columns() + left;
    }
};

// A patch's pixels. The label at (y, x) of the patch has the place y * width + x.
template <class Pixel>
struct View {
    const Pixel* centres;
    const bool* valid;
    const int* regions;
    int object;

    __device__ View(const Inputs<Pixel>& in, const Shape& shape, const Patch& patch) : object(patch.object) {
        const i64 first = patch.first_pixel(shape) + i64(shape.reach) * shape.width + shape.reach;
        centres = in.pixels + first;
        valid = in.valid ? in.valid + patch.first_valid(shape) : nullptr;
        regions = in.regions ? in.regions + first : nullptr;
    }

    __device__ bool counts(i64 place) const {
        return (!valid || valid[place]) && (!regions || regions[place] == object);
    }
};

// Calls visit(y, x) for each place of a grid, neighbouring threads side by side.
template <class Visit>
__device__ void each_place(int rows, int columns, Visit visit) {
    const int down = blockDim.x / columns, across = blockDim.x % columns;
    int y = threadIdx.x / columns, x = threadIdx.x % columns;
    while (y < rows) {
        visit(y, x);
        y += down;
        x += across;
        if (x >= columns) x -= columns, ++y;
    }
}

// Calls visit(y, x, centre, counts) for each label of the patch.
template <class Pixel, class Visit>
__device__ void each_pixel(const Inputs<Pixel>& in, const Shape& shape, const Patch& patch,
                           Visit visit) {
    const View<Pixel> view(in, shape, patch);
    each_place(patch.rows, patch.columns, [&](int y, int x) {
        const i64 place = i64(y) * shape.width + x;
        visit(y, x, view.centres + place, view.counts(place));
    });
}

// Calls visit(x, top, stop) for each run of rows in each strip of the patch.
template <int WIDTH, class Visit>
__device__ void each_strip(const Shape& shape, const Patch& patch, Visit visit) {
    const int strips = (patch.columns + WIDTH - 1) / WIDTH;
    for (int item = threadIdx.x; item / strips * shape.run < patch.rows; item += blockDim.x) {
        const int top = item / strips * shape.run;
        visit(item % strips * WIDTH, top, min(top + shape.run, patch.rows));
    }
}

#endif
