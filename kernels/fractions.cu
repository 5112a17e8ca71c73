// Counts as fractions, written straight into their columns of the result.
// A few neighbouring lanes share a row, so that short rows do not leave a warp idle.
#include "common.cuh"

// counts: (rows, size). lanes: a power of two, up to a warp. out: rows of `pitch`.
// A row adds up to 1 / parts, or is NaN if it is empty.
template <class T>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    fractions(const T* __restrict__ counts, int rows, int size, int parts, int lanes, int pitch, double* out) {
    const i64 row = i64(blockIdx.x) * (blockDim.x / lanes) + threadIdx.x / lanes;
    const int first = row < rows ? threadIdx.x % lanes : size;
    u64 total = 0;
    for (int k = first; k < size; k += lanes) total += counts[row * size + k];
    for (int gap = lanes / 2; gap; gap /= 2) total += __shfl_xor_sync(~0u, total, gap);
    const double whole = double(total) * parts, nothing = total ? 0 : nan("");
    for (int k = first; k < size; k += lanes) {
        const T count = counts[row * size + k];
        out[row * pitch + k] = count ? count / whole : nothing;  // a card divides 0 by a slow route
    }
}
