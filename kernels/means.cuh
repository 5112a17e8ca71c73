// The frame of the `formulas` kernel, which fusion.py generates.
//
// A thread works out the features of one matrix, and leaves them in shared memory. The block then
// takes their means. So neighbouring threads read neighbouring sums and write neighbouring results.
#ifndef GPUTEX_MEANS_CUH
#define GPUTEX_MEANS_CUH

extern __shared__ uint4 shared_memory[];

// Some columns of the result: for each tile `means` groups of COUNT, each the mean of `averaged` matrices.
template <int COUNT>
struct Section {
    static constexpr int PITCH = COUNT | 1;  // odd, to spread the threads over the banks
    unsigned tiles, means, averaged;

    __device__ long long matrices() const { return (long long)tiles * means * averaged; }
    __device__ unsigned means_in_block() const { return blockDim.x / averaged; }
    __device__ unsigned blocks() const { return (tiles * means - 1) / means_in_block() + 1; }

    // formulas(i, results) gives the COUNT features of matrix i. One whose first is NaN is empty.
    template <class Formulas>
    __device__ void write(unsigned block, int pitch, double* out, Formulas formulas) const {
        double* results = reinterpret_cast<double*>(shared_memory);
        const unsigned first = block * means_in_block(), here = min(means_in_block(), tiles * means - first);
        if (threadIdx.x < here * averaged)
            formulas((long long)first * averaged + threadIdx.x, results + threadIdx.x * PITCH);
        __syncthreads();

        const double share = 1.0 / averaged;
        for (unsigned item = threadIdx.x; item < here * COUNT; item += blockDim.x) {
            const unsigned mean = first + item / COUNT, column = item % COUNT;
            const double* matrix = results + item / COUNT * averaged * PITCH;
            double total = 0;
            unsigned filled = 0;
            for (unsigned turn = 0; turn < averaged; ++turn, matrix += PITCH)
                if (averaged == 1 || !is_nan(matrix[0])) total += matrix[column], ++filled;
            double* row = out + (long long)(mean / means) * pitch;
            row[mean % means * COUNT + column] = total * (filled == averaged ? share : 1.0 / filled);
        }
    }

    // By the bits, since comparing doubles is slow on consumer cards. Arithmetic gives only quiet NaNs.
    __device__ static bool is_nan(double value) { return (~__double_as_longlong(value) >> 51 & 0xfff) == 0; }
};

#endif
