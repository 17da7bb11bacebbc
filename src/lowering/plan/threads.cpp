#include "lowering/plan/threads.h"

namespace spillway::lowering {
namespace {

/** Blocks of up to so many threads fit all of an API's devices, nearly all, and some. */
struct Allowance {
    int64_t always, usually, sometimes;
};

/** 256 threads fit even with 255 registers each. */
constexpr Allowance cuda_allowance = {256, 256, 1024};
constexpr int64_t cuda_z_extent = 64;

/** Only mobile GPUs allow fewer than 256, and only CPUs more than 1,024. */
constexpr Allowance opencl_allowance = {32, 256, 8192};

/** Products of extents saturate here, far above any limit. */
constexpr int64_t unbounded = 1 << 20;

int64_t constant_bound(const Expr &extent, Direction direction) {
    const Expr bound = find_constant_bound(extent, direction);
    const int64_t otherwise = direction == Direction::Upper ? unbounded : 1;
    return std::clamp<int64_t>(bound.defined() ? as_const_int(bound).value_or(otherwise) : otherwise, 1, unbounded);
}

}  // namespace

ThreadPlan plan_threads(const Kernel &kernel, const Context &host, const Options &options) {
    ThreadPlan plan;
    plan.has_lanes = kernel.threads.back().type == ForType::GPULane;
    int64_t least = 1;
    int64_t most = 1;
    int64_t most_along_z = 1;
    for (size_t d = 0; d < kernel.threads.size(); d++) {
        plan.asked.at(d) = kernel.threads[kernel.threads.size() - 1 - d].extent;
        const Expr extent = with_lets(plan.asked.at(d), host);
        const int64_t upper = constant_bound(extent, Direction::Upper);
        least *= constant_bound(extent, Direction::Lower);
        most *= upper;
        most_along_z = d == 2 ? upper : 1;
    }

    const Allowance allowance = kernel.api == DeviceAPI::CUDA ? cuda_allowance : opencl_allowance;
    const int64_t cap = options.max_threads > 0 ? options.max_threads : INT64_MAX;
    const bool is_shallow = most_along_z <= cuda_z_extent;
    if (!has_driver(kernel.api) || (most <= std::min(allowance.always, cap) && is_shallow)) {
        plan.fit = Fit::Always;
    } else if (most <= std::min(allowance.usually, cap) && is_shallow) {
        plan.fit = Fit::Usually;
    } else {
        plan.fit = least <= std::min(allowance.sometimes, cap) ? Fit::Sometimes : Fit::Never;
    }

    for (size_t d = 0; d < plan.used.size(); d++) {
        const bool is_fixed = plan.fit == Fit::Always || is_const_one(plan.asked.at(d)) || (d == 0 && plan.has_lanes);
        plan.used.at(d) = is_fixed ? plan.asked.at(d) : Variable::make(Int(32), fresh_name("threads"));
    }
    return plan;
}

}  // namespace spillway::lowering
