#include "lowering/plan/threads.h"

namespace spillway::lowering {
namespace {

/** Blocks of up to so many threads are taken to fit all of an API's devices, and may fit some. */
struct Allowance {
    int64_t always, sometimes;
};

/** Halide caps a thread at 64 registers so that 1,024 fit. */
constexpr Allowance cuda_allowance = {1024, 1024};
constexpr int64_t cuda_z_extent = 64;

/** Only mobile GPUs allow fewer than 256, and only CPUs more than 1,024. */
constexpr Allowance opencl_allowance = {256, 8192};

/** An OpenCL device that is a CPU has all of a block's private arrays on one stack, which is usually of 8 MB. */
constexpr int64_t most_private_bytes_per_block = 4 << 20;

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
    const int64_t room = std::max<int64_t>(most_private_bytes_per_block / std::max<int64_t>(bytes, 1), 1);
    const bool is_short = kernel.api == DeviceAPI::OpenCL && room < opencl_allowance.sometimes &&
                          (options.max_threads == 0 || room < options.max_threads);
    return is_short ? static_cast<int>(room) : options.max_threads;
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
    plan.max_threads = has_driver(kernel.api) ? thread_limit(kernel, options) : 0;
    const int64_t cap = plan.max_threads > 0 ? plan.max_threads : INT64_MAX;
    const bool is_shallow = most_along_z <= cuda_z_extent;
    if (!has_driver(kernel.api) || (most <= std::min(allowance.always, cap) && is_shallow)) {
        plan.fit = Fit::Always;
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
