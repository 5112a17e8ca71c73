// Label images.
//
// Rows of labels are narrower than rows of pixels, so they seldom start on a 16-byte boundary. A
// packed rule therefore writes its patch to shared memory, at the alignment that the patch has in
// the output, and the team copies it out 16 bytes at a time. Other rules write straight out.
#include "circles.cuh"
#include "packed.cuh"

// Copies bytes between places that are equally far from a 16-byte boundary.
__device__ inline void copy_span(u8* to, const u8* from, int bytes, int lane, int lanes) {
    const int head = min(bytes, int(-reinterpret_cast<u64>(to) % 16)), body = (bytes - head) / 16;
    for (int i = lane; i < body; i += lanes)
        reinterpret_cast<uint4*>(to + head)[i] = reinterpret_cast<const uint4*>(from + head)[i];
    for (int i = lane; i < bytes - 16 * body; i += lanes) {
        const int at = i < head ? i : i + 16 * body;
        to[at] = from[at];
    }
}

// Waits for the team, and orders its use of shared memory. Every thread of the block must call this.
// A team's size is a power of two, so a small one lies within a warp and need not wait for other warps.
__device__ inline void sync_team() {
    if (blockDim.x > WARP) __syncthreads();
    else __syncwarp();
}

template <class Label, class Rule>
__device__ void write_staged(const Rule& rule, const Shape& shape, Arena& arena, u8* out) {
    constexpr int BYTES = sizeof(Label);
    const Patch patch(shape);
    const int width = shape.label_columns();
    const int pitch = shape.patch_columns + (width - shape.patch_columns) % 16;
    const int room = (shape.patch_rows * pitch * BYTES + 31) / 16 * 16;
    out += patch.first_label(shape) * BYTES;
    const u32 skip = reinterpret_cast<u64>(out) % 16;
    u8* stage = arena.take<u8>(room * blockDim.y) + room * threadIdx.y + skip;

    const bool in_pairs = BYTES == 1 && width % 2 == 0;
    rule.label(patch, shape.size, [&](int y, int x, const u32 (&labels)[16], int count) {
        Label* to = reinterpret_cast<Label*>(stage) + y * pitch + x;
        if (in_pairs) {
            // Strips are 16 bytes apart, so four lanes queue for each bank. Whole words halve that queue.
            const auto two = [&](int k) { return labels[k] + 256 * labels[k + 1]; };
            const auto store_from = [&](int first) {
#pragma unroll
                for (int k = first; k < 16; k += 4) {
                    const u32 word = two(k) + (k < 14 ? 65536 * two((k + 2) % 16) : 0);
                    if (k < 14 && k + 2 < count) *reinterpret_cast<u32*>(to + k) = word;
                    if (k + 2 == count) *reinterpret_cast<u16*>(to + k) = word;
                }
            };
            if ((skip + y * pitch) % 4 == 0) store_from(0);
            else *reinterpret_cast<u16*>(to) = two(0), store_from(2);
        } else {
#pragma unroll
            for (int k = 0; k < 16; ++k)
                if (k < count) to[k] = labels[k];
        }
    });
    sync_team();

    if (patch.columns == width) {  // whole rows are one span
        copy_span(out, stage, patch.rows * width * BYTES, threadIdx.x, blockDim.x);
        return;
    }
    const int lanes = min(WARP, int(blockDim.x));
    for (int y = threadIdx.x / lanes; y < patch.rows; y += blockDim.x / lanes)
        copy_span(out + i64(y) * width * BYTES, stage + y * pitch * BYTES, patch.columns * BYTES,
                  threadIdx.x % lanes, lanes);
}

// out: (tiles, label rows, label columns), of label_bytes each. A masked label is last_label + 1.
// Of objects, only the labels that count are written.
template <class Rule>
__global__ void __launch_bounds__(MAX_THREADS, Rule::BLOCKS)
    labels(LABELLING_ARGUMENTS(typename Rule::Pixel), u32 last_label, int label_bytes, void* out) {
    Arena arena;
    const Rule rule(LABELLING_INPUTS, shape, arena);
    if constexpr (Rule::RUN > 1) {
        if (label_bytes == 1) write_staged<u8>(rule, shape, arena, static_cast<u8*>(out));
        else write_staged<u16>(rule, shape, arena, static_cast<u8*>(out));
    } else {
        const Patch patch(shape, patches);
        const auto write_as = [&](auto* first) {
            first += patch.first_label(shape);
            rule.label(patch, 0, [&](int y, int x, const u32 (&labels)[1], int count) {
                if (count == NOT_OWN || (patches && !count)) return;
                first[i64(y) * shape.label_columns() + x] = count ? labels[0] : last_label + u64(1);
            });
        };
        if (label_bytes == 1) write_as(static_cast<u8*>(out));
        else if (label_bytes == 2) write_as(static_cast<u16*>(out));
        else if constexpr (Rule::HAS_WIDE_LABELS) {
            if (label_bytes == 4) write_as(static_cast<u32*>(out));
            else write_as(static_cast<u64*>(out));
        }
    }
}
