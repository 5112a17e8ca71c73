// One pass over each tile or object, for one of the slots in tile_stats.cuh.
//
// The sums are of whole numbers, so they do not depend on the order of adding. The size of a step
// follows from the extent, which an earlier pass must have found. Sums of integer pixels have no
// steps, so their extent is found along with them.
#include "extent.cuh"
#include "tile_stats.cuh"

// What is not finite adds nothing.
__device__ inline u64 whole_steps(double steps) { return fabs(steps) < double(u64(1) << 53) ? u64(steps) : 0; }

struct Total {
    u64 sum = 0;
    u32 count = 0;  // a patch is small

    __device__ void add(u64 amount, bool counts) {
        if (counts) sum += amount, ++count;
    }

    // Adds the warp's total to the one in memory. Every lane must call this.
    __device__ void store(u64* all_sums, u64* all_counts) const {
        const u64 sums = warp_sum(sum), counts = warp_sum(count);
        if (threadIdx.x % WARP == 0 && counts) atomicAdd(all_sums, sums), atomicAdd(all_counts, counts);
    }
};

// Returns this thread's share of the absolute differences between the samples and their centres.
template <class T>
__device__ Total sum_of_magnitudes(const Inputs<T>& in, const Shape& shape, const Patch& patch) {
    const Points points(in);
    const int places = TileStats<T>(in.stats, shape, patch).magnitude_places(points.unit_weight(), points.count());
    Total total;
    each_group<GROUP<T>>(in, shape, patch, [&](int, int, const auto& group) {
        u64 sums[GROUP<T>] = {};
        const auto add_up = [&](auto steps) {
            points.each_sample(group, [&](int k, auto difference) { sums[k] += steps(magnitude(difference)); });
        };
        if constexpr (IS_INTEGER<T>) {
            if (places) add_up([&](auto size) { return u64(size) >> -places; });
            else add_up([](auto size) { return sizeof(T) == 1 ? u32(size) : u64(size); });
        } else {
            add_up([&](double size) { return whole_steps(size * power_of_two(places)); });
        }
        group.each([&](int k) { total.sum += group.counts(k) ? sums[k] : 0; });
        total.count += __popc(group.counting) * points.count();
    });
    return total;
}

// Calls visit(pixel, counts) for each pixel. They are read in groups, so that several are on their way at once.
template <class T, class Visit>
__device__ void each_value(const Inputs<T>& in, const Shape& shape, const Patch& patch, Visit visit) {
    constexpr int N = sizeof(T) == 1 ? 8 : 4;
    each_group<N>(in, shape, patch, [&](int, int, const auto& group) {
        const auto values = group.pixels();
        group.each([&](int k) { visit(IS_INTEGER<T> ? T(values[k]) : group.centres[k], group.counts(k)); });
    });
}

// A team is a whole number of warps. out: the same array as `stats`.
template <class T>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS) tile_stats(LABELLING_ARGUMENTS(T), int slot, u64* out) {
    const Inputs<T> in LABELLING_INPUTS;
    const Patch patch(shape, patches);
    const TileStats<T> known(stats, shape, patch);
    const auto row = [&](int number) { return out + i64(number) * shape.units + patch.unit; };
    if (slot == ENDS) {
        if (threadIdx.x || !patch.rows) return;
        *row(ENDS) = __double_as_longlong(known.low());
        *row(ENDS + 1) = __double_as_longlong(known.high());
        return;
    }
    Total total;
    Extent<T> extent;
    if (slot == MAGNITUDES) {
        total = sum_of_magnitudes(in, shape, patch);
    } else if constexpr (IS_INTEGER<T>) {
        each_value(in, shape, patch, [&](T pixel, bool counts) {
            extent.add(pixel, counts);
            total.add(pixel, counts);
        });
        if (slot == CENTRES) extent.store(row(EXTENT), row(EXTENT + 1));
    } else if (slot == EXTENT) {
        each_value(in, shape, patch, [&](T pixel, bool counts) { extent.add(pixel, counts); });
        return extent.store(row(EXTENT), row(EXTENT + 1));
    } else {
        const double low = known.low(), scale = power_of_two(known.pixel_places());
        each_value(in, shape, patch, [&](T pixel, bool counts) {
            total.add(whole_steps((widen(pixel) - low) * scale), counts);
        });
    }
    total.store(row(slot), row(slot + 1));
}
