// The sums of c log c and c^2 over a histogram of the pairs in every window.
//
// Each thread has a histogram of its own, and corrects the sums by what each changed count adds. The
// threads' histograms are interleaved, so that they use different banks. c log c is in fixed point
// and never drifts.
#include "windows.cuh"

// What is counted: i + j, |i - j|, both i and j, or the cell of the symmetric matrix.
enum Key { SUM, DIFFERENCE, LABEL, CELL };

// gains: what c log c gains from c to c + 1, in steps of `fraction`.
// spare: (bins, threads of the grid) zeros for the histograms, or null to keep them in shared memory.
// logs, squares: (rows, columns, offsets). The squares are only for cells.
template <class Counter>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    sliding(const u16* __restrict__ labels, const Slide job, const int* __restrict__ steps, int key, int bins,
            const i64* __restrict__ gains, double fraction, Counter* spare, double* logs, double* squares) {
    const auto count_in = [&](Counter* counts, auto stride) {
        i64 log_sum = 0, square_sum = 0;
        int diagonal = 0;
        const auto count = [&](int bin, int sign) {  // gives the lower of the counts before and after
            const int lower = sign > 0 ? counts[bin * stride]++ : --counts[bin * stride];
            log_sum += sign * gains[lower];
            return lower;
        };
        const auto change = [&](int low, int high, int sign) {
            const int gap = high - low;
            if (key == CELL) {
                const int lower = count((gap * (2 * job.levels + 1 - gap) >> 1) + low, sign);
                square_sum += sign * ((2 * lower + 1) << !gap), diagonal += sign * !gap;
                return;
            }
            count(key == SUM ? low + high : key == DIFFERENCE ? gap : low, sign);
            if (key == LABEL) count(high, sign);
        };
        // A cell of the triangle is two cells of the matrix, or on the diagonal one of twice the count.
        slide(labels, job, steps, change, [&](i64 i) {
            logs[i] = key == CELL ? 2 * (log_sum * fraction + diagonal) : log_sum * fraction;
            if (key == CELL) squares[i] = 2.0 * square_sum;
        });
    };
    if (spare) return count_in(spare + i64(blockIdx.x) * blockDim.x + threadIdx.x, i64(gridDim.x) * blockDim.x);
    Counter* shared = Arena().take<Counter>(bins * blockDim.x);
    fill(shared, bins * blockDim.x * sizeof(Counter), 0);
    __syncthreads();
    // Narrow counters that share a word belong to different warps, so a warp's lanes do not collide.
    const int sharing = min(int(4 / sizeof(Counter)), int(blockDim.x / WARP)), warp = threadIdx.x / WARP;
    count_in(shared + (warp / sharing * WARP + threadIdx.x % WARP) * sharing + warp % sharing, int(blockDim.x));
}
