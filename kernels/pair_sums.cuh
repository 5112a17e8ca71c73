// The sums of a symmetric matrix whose upper triangle was counted in global memory.
#ifndef GPUTEX_PAIR_SUMS_CUH
#define GPUTEX_PAIR_SUMS_CUH

#include "block_sums.cuh"
#include "sums.cuh"

// A thread walks along one diagonal, then one anti-diagonal, then one row. Neighbouring threads read
// neighbouring cells. A cell above the main diagonal is two of the symmetric matrix.
__device__ inline void pair_sums(const u32* cells, int levels, double span, const BlockSums& block, Writer write) {
    double pairs = 0, s1 = 0, d_logs = 0, logs = 0, squares = 0, most = 0, weighted[WEIGHTS] = {};
    for (int d = threadIdx.x; d < levels; d += blockDim.x) {
        double total = 0;
        for (int i = 0; i + d < levels; ++i) {
            const double count = cells[i * levels + i + d], cell = d ? count : 2 * count;
            if (count == 0) continue;
            total += count, s1 += count * (2 * i + d), most = fmax(most, cell);
            logs += (d ? 2 : 1) * c_log_c(cell), squares += 2 * count * cell;
        }
        const double gap = d, share = gap / span;
        pairs += total, d_logs += c_log_c(total);
        weighted[0] += total * gap, weighted[1] += total * gap * gap;
        weighted[2] += total / (1 + gap * gap), weighted[3] += total / (1 + gap);
        weighted[4] += total / (1 + share * share), weighted[5] += total / (1 + share);
        weighted[6] += d ? total / (gap * gap) : 0;
    }
    write(pairs = block.sum(pairs)), write(s1 = block.sum(s1));
    const double mean = s1 / fmax(pairs, 1.0);
    double s2 = 0, s3 = 0, s4 = 0, s_logs = 0, x_logs = 0;
    for (int s = threadIdx.x; s < 2 * levels - 1; s += blockDim.x) {
        u64 total = 0;
        for (int i = max(0, s - levels + 1); 2 * i <= s; ++i) total += cells[i * levels + s - i];
        const double away = s - mean, square = total * away * away;
        s2 += square, s3 += square * away, s4 += square * away * away, s_logs += c_log_c(total);
    }
    for (int i = threadIdx.x; i < levels; i += blockDim.x) {
        u64 total = cells[i * levels + i];
        for (int j = 0; j < levels; ++j) total += cells[min(i, j) * levels + max(i, j)];
        x_logs += c_log_c(total);
    }
    write(block.sum(s2)), write(block.sum(s3)), write(block.sum(s4));
    write(block.sum(s_logs)), write(block.sum(d_logs)), write(block.sum(x_logs));
    write(block.sum(logs)), write(block.sum(squares)), write(block.most(most));
#pragma unroll
    for (int w = 0; w < WEIGHTS; ++w) write(block.sum(weighted[w]));
}

#endif
