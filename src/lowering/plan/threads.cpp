#include "lowering/plan/threads.h"

#include "runtime/threads.h"

namespace spillway::lowering {
namespace {

/** Blocks of up to so many threads are taken to fit all of an API's devices, and may fit some. */
struct Allowance {
    int64_t always, sometimes;
};

/** A launch bound holds a thread to the registers that its block leaves it. */
constexpr Allowance cuda_allowance = {runtime::most_cuda_threads, runtime::most_cuda_threads};
constexpr int64_t cuda_z_extent = 64;

/** Only mobile GPUs allow fewer than 256, and only CPUs more than 1,024. */
constexpr Allowance opencl_allowance = {256, 8192};

/** An OpenCL device that is a CPU has all of a block's private arrays on one stack, which is usually of 8 MB. */
constexpr int64_t most_private_bytes_per_block = 4 << 20;

/** A block that strides has at most so many threads, each of which can then have 128 registers. */
constexpr int usual_threads = 512;

/** Products of extents saturate here, far above any limit. */
constexpr int64_t unbounded = 1 << 20;

int64_t constant_bound(const Expr &extent, Direction direction) {
    const Expr bound = find_constant_bound(extent, direction);
    const int64_t otherwise = direction == Direction::Upper ? unbounded : 1;
    return std::clamp<int64_t>(bound.defined() ? as_const_int(bound).value_or(otherwise) : otherwise, 1, unbounded);
}

/** 0 if only the device limits them. */
int thread_limit(const Kernel &kernel, const Options &options) {
    int64_t bytes = 0;
    for (const auto &[func, its_bytes] : kernel.registers) {
        bytes += its_bytes;
    }
    for (const Accumulator &each : kernel.accumulators) {
        bytes += int64_t{each.elements} * each.type.bytes();
    }
    const int64_t room = std::max<int64_t>(most_private_bytes_per_block / std::max<int64_t>(bytes, 1), 1);
    const bool is_short = kernel.api == DeviceAPI::OpenCL && room < opencl_allowance.sometimes &&
                          (options.max_threads == 0 || room < options.max_threads);
    return is_short ? static_cast<int>(room) : options.max_threads;
}

/** The GPU that a block's size is chosen for. */
runtime::Limits recent_gpu() {
    const Device h100;
    runtime::Limits limits;
    limits.threads_per_unit = h100.threads_per_unit;
    limits.shared_per_unit = h100.shared_per_unit;
    limits.shared_per_block = h100.shared_per_block;
    limits.large_shared_per_block = h100.large_shared_per_block;
    return limits;
}

int64_t most_of_api(DeviceAPI api) {
    return (api == DeviceAPI::CUDA ? cuda_allowance : opencl_allowance).sometimes;
}

}  // namespace

ThreadPlan plan_fit(const Kernel &kernel, const Context &host, const Options &options) {
    ThreadPlan plan;
    plan.asked = shape_of(kernel);
    plan.is_limit_given = options.max_threads > 0;
    plan.has_lanes = kernel.threads.back().type == ForType::GPULane;
    int64_t least = 1;
    int64_t most = 1;
    int64_t most_along_z = 1;
    for (size_t d = 0; d < kernel.threads.size(); d++) {
        const Expr extent = with_lets(plan.asked.at(d), host);
        const int64_t upper = constant_bound(extent, Direction::Upper);
        least *= constant_bound(extent, Direction::Lower);
        most *= upper;
        most_along_z = d == 2 ? upper : 1;
    }

    const Allowance allowance = kernel.api == DeviceAPI::CUDA ? cuda_allowance : opencl_allowance;
    plan.max_threads = has_driver(kernel.api) ? thread_limit(kernel, options) : 0;
    const int64_t cap = plan.max_threads > 0 ? plan.max_threads : INT64_MAX;
    const bool is_shallow = most_along_z <= cuda_z_extent;
    if (!has_driver(kernel.api) || (most <= std::min(allowance.always, cap) && is_shallow)) {
        plan.fit = Fit::Always;
    } else {
        plan.fit = least <= std::min(allowance.sometimes, cap) ? Fit::Sometimes : Fit::Never;
    }
    return plan;
}

int threads_beside_accumulators(const Kernel &kernel, const ThreadPlan &plan, int64_t points) {
    const int64_t usual = kernel.api == DeviceAPI::CUDA ? usual_threads : opencl_allowance.always;
    // Nothing can be cut at run time, so on OpenCL it must fit any device.
    const int64_t most = kernel.api == DeviceAPI::CUDA && plan.is_limit_given ? runtime::most_cuda_threads : usual;
    const int64_t threads =
        runtime::in_whole_warps(std::min<int64_t>(most, plan.max_threads > 0 ? plan.max_threads : most));
    // As few as take no more passes.
    const int64_t passes = (points + threads - 1) / threads;
    const int64_t warps = ((points + passes - 1) / passes + runtime::warp_threads - 1) / runtime::warp_threads;
    return static_cast<int>(plan.is_limit_given ? threads : std::min(threads, warps * runtime::warp_threads));
}

int passes_over(const Accumulator &accumulator, const ThreadPlan &plan) {
    for (const Stretch &stretch : plan.stretches) {
        if (stretch.arrays.count(accumulator.name) != 0) {
            return static_cast<int>((as_const_int(points_in(stretch.shape)).value_or(0) - 1) / plan.most + 1);
        }
    }
    return 1;
}

void plan_striding(ThreadPlan &plan, const Kernel &kernel, int64_t shared_bytes) {
    if (plan.fit == Fit::Always) {
        return;
    }
    plan.stretches = stretches_of(kernel);
    for (Stretch &stretch : plan.stretches) {
        // Rows that share a warp must be in step, and a Func that lanes share is Halide's, in every stretch.
        stretch.shape = plan.has_lanes ? Shape{1, plan.asked[1], plan.asked[2]} : stretch.shape;
        plan.points = simplify(max(plan.points, points_in(stretch.shape)));
    }
    plan.chosen = fresh_name("threads");
    const int64_t points = as_const_int(plan.points).value_or(INT32_MAX);
    if (!kernel.accumulators.empty()) {
        plan.striding = plan.most = plan.preferred = threads_beside_accumulators(kernel, plan, points);
        return;
    }
    const runtime::Limits gpu = recent_gpu();
    // Where shared memory has room for one block, its threads are all that a compute unit has.
    const int64_t usual = shared_bytes > gpu.shared_per_unit / 2 ? 2 * usual_threads : usual_threads;
    const int64_t limit =
        std::min<int64_t>(most_of_api(kernel.api), plan.max_threads > 0 ? plan.max_threads : INT32_MAX);
    const int64_t unasked = plan.is_limit_given ? limit : std::min(usual, limit);
    const int64_t preferred = plan.is_limit_given || plan.has_lanes
                                  ? unasked
                                  : runtime::threads_for_occupancy(gpu, points, shared_bytes, unasked);
    const int64_t lanes = plan.has_lanes ? most_of(plan.asked[0], runtime::warp_threads) : 1;
    const auto in_rows = [&](int64_t threads) { return static_cast<int>(std::max<int64_t>(threads / lanes, 1)); };
    plan.preferred = in_rows(preferred);
    // Only CUDA has a launch bound, which would cost every thread registers if it were higher.
    plan.most = in_rows(kernel.api == DeviceAPI::CUDA ? unasked : limit);
    plan.striding = Variable::make(Int(32), plan.chosen);
}

}  // namespace spillway::lowering
