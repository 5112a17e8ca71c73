// One pass over each tile or object, for one of the facts in survey.cuh. The sums are of whole steps,
// so they do not depend on the order of adding. Every pass but the first needs the extent.
#include "circles.cuh"

__device__ inline u64 whole_steps(double steps) { return fabs(steps) < double(u64(1) << 53) ? u64(steps) : 0; }

// A team is a whole number of warps. out: the survey's two rows from `slot` on.
template <class T>
__global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS) survey(LABELLING_ARGUMENTS(T), int slot, u64* out) {
    const Inputs<T> in LABELLING_INPUTS;
    const Patch patch(shape, patches);
    u64 *first = out + patch.unit, *second = first + shape.units;
    const bool leads = threadIdx.x % WARP == 0;
    if (slot == EXTENT) {
        decltype(widen(T())) low = 0, high = 0;
        bool has_any = false;
        each_pixel(in, shape, patch, [&](int, int, const T* centre, bool counts) {
            const auto value = widen(*centre);
            if (!counts || value - value != 0) return;
            low = has_any ? min(low, value) : value, high = has_any ? max(high, value) : value;
            has_any = true;
        });
        const u64 least = warp_max(has_any ? ~rank_of(double(low)) : 0);
        const u64 most = warp_max(has_any ? rank_of(double(high)) : 0);
        if (leads && most) atomicMax(first, least), atomicMax(second, most);
        return;
    }
    const Survey known(facts, shape, patch);
    if (slot == ENDS) {
        if (!threadIdx.x && patch.rows) *first = __double_as_longlong(known.low), *second = __double_as_longlong(known.high);
        return;
    }
    u64 total = 0, count = 0;
    if (slot == MAGNITUDES) {
        const Points points(in);
        const double scale = known.magnitude_scale<T>(points.unit_weight(), points.count());
        each_group(in, shape, patch, [&](int, int, const auto& group) {
            u64 sums[GROUP<T>] = {};
            const auto add_up = [&](auto steps) {
                group.each_sample(points, [&](int k, auto difference) { sums[k] += steps(size_of(difference)); });
            };
            if (sizeof(T) <= 2 && scale == 1) add_up([](auto size) { return u64(size); });
            else add_up([&](auto size) { return whole_steps(double(size) * scale); });
            group.each_label([&](int k, bool counts) {
                if (counts) total += sums[k], count += points.count();
            });
        });
    } else {
        const double scale = known.centre_scale();
        each_pixel(in, shape, patch, [&](int, int, const T* centre, bool counts) {
            if (counts) total += whole_steps((widen(*centre) - known.low) * scale), ++count;
        });
    }
    total = warp_sum(total), count = warp_sum(count);
    if (leads && count) atomicAdd(first, total), atomicAdd(second, count);
}
