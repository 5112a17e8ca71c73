// Histograms from one read of the pixels. The labels never leave their registers.
//
// A team counts its patch in shared memory, in several copies of the histogram. Neighbouring threads
// use different copies, so that on a flat image they do not queue for one counter.
#include "circles.cuh"
#include "packed.cuh"

// copies: a power of two, or 0 to count straight in `out`, for a histogram too long to be shared.
// out: (units, size). It must start at 0 unless every patch is a whole tile and copies > 0.
template <class Rule>
__global__ void __launch_bounds__(MAX_THREADS, Rule::BLOCKS)
    histogram(LABELLING_ARGUMENTS(typename Rule::Pixel), int copies, u64* out) {
    Arena arena;
    const Rule rule(LABELLING_INPUTS, shape, arena);
    const Patch patch(shape, Rule::RUN == 1 ? patches : nullptr);
    out += i64(patch.unit) * shape.size;

    const int slots = (shape.size + 1) * copies;  // the last bin takes labels that do not count
    u32* counters = arena.take<u32>(slots * blockDim.y);
    fill(counters, 4 * slots * blockDim.y, 0);
    counters += slots * threadIdx.y;
    __syncthreads();

    u8* mine = reinterpret_cast<u8*>(counters + (threadIdx.x & max(copies - 1, 0)));
    const int stride = 4 * copies;  // in bytes, so that an address is one multiply-add
    rule.label(patch, shape.size, [&](int, int, const u32 (&labels)[Rule::RUN], int count) {
        if (Rule::HAS_WIDE_LABELS && !copies) {
            if (count > 0) atomicAdd(out + labels[0], u64(1));
            return;
        }
#pragma unroll
        for (int k = 0; k < Rule::RUN; ++k)
            atomicAdd(reinterpret_cast<u32*>(mine + (k < count ? labels[k] : shape.size) * stride), 1u);
    });
    __syncthreads();

    if (!copies || !patch.rows) return;
    for (int label = threadIdx.x; label < shape.size; label += blockDim.x) {
        u32 total = 0;
        for (int k = 0; k < copies; ++k)  // each thread starts at another copy, so at another bank
            total += counters[label * copies + ((k + label * copies / WARP) & (copies - 1))];
        if (patch.is_whole_tile) out[label] = total;
        else if (total) atomicAdd(out + label, u64(total));
    }
}
