// The sums of a symmetric co-occurrence matrix, in the order of KERNEL_SUMS in sums.py.
#ifndef GPUTEX_SUMS_CUH
#define GPUTEX_SUMS_CUH

constexpr int WEIGHTS = 7;
enum Sum { PAIRS, S1, S2, S3, S4, S_LOGS, D_LOGS, X_LOGS, C_LOGS, C_SQUARES, C_MAX, WEIGHTED };
// MATRIX_SUMS goes on with those of a matrix that is not symmetric.
enum MoreSums { X1 = WEIGHTED + WEIGHTS, X2, Y2, Y_LOGS };

#endif
