#include "lowering/prepare/adjustments.h"

#include "lowering/prepare/carrier.h"

namespace spillway::lowering {
namespace {

/** The innermost parallel loop around `site`, if `level` is outside it. */
std::optional<LoopLevel> parallel_loop_inside(const LoopLevel &level, const Site &site, const LoopLevel &compute) {
    std::optional<LoopLevel> found;
    bool inside = level.is_root();
    for (const Loop &loop : site) {
        if (inside && loop.dim->is_parallel()) {
            found = loop.as_level(compute);
        }
        inside = inside || loop.is_at(level);
    }
    return found;
}

bool fused_at_or_inside(const Environment &env, const Loop &loop, const std::string &func,
                        const StageDefinition &stage) {
    const auto fuses_into = [&](const StageDefinition &child, const std::string &parent, int parent_stage) {
        const StageSchedule &schedule = child.definition.schedule();
        const LoopLevel &level = schedule.fuse_level().level;
        if (level.is_inlined() || level.func() != parent || level.stage_index() != parent_stage) {
            return false;
        }
        bool fused = false;
        for (const Dim &dim : schedule.dims()) {
            fused = fused || ends_with("." + dim.var, "." + level.var_name());
            if (dim.var == loop.dim->var) {
                return fused;
            }
        }
        return false;
    };
    const std::vector<StageDefinition> own = definitions_of(env.at(loop.func));
    return fuses_into(stage, loop.func, loop.stage) ||
           fuses_into(own.at(static_cast<size_t>(loop.stage)), func, stage.stage);
}

/** Makes the loop serial, if it is over threads. */
void serialize_threads(const Environment &env, const Loop &loop) {
    if (loop.dim->for_type != ForType::GPUThread) {
        return;
    }
    loop.dim->for_type = ForType::Serial;
    loop.dim->device_api = DeviceAPI::None;
    // Loops that compute_with fuses must stay alike.
    for (const auto &[name, func] : env) {
        for (StageDefinition &stage : definitions_of(func)) {
            if (fused_at_or_inside(env, loop, name, stage)) {
                for (Dim &dim : stage.definition.schedule().dims()) {
                    if (dim.var == loop.dim->var) {
                        serialize_threads(env, {name, stage.stage, &dim});
                    }
                }
            }
        }
    }
}

/** compute_with makes one kernel of the block loops of several stages. */
void add_fused_kernels(const LoopNest &nest, std::set<const Dim *> &kernels) {
    std::vector<std::pair<Loop, StageDefinition>> launches;
    for (const auto &[name, func] : nest.funcs()) {
        for (StageDefinition &stage : definitions_of(func)) {
            std::vector<Dim> &dims = stage.definition.schedule().dims();
            const auto block = std::find_if(dims.rbegin(), dims.rend(),
                                            [](const Dim &dim) { return dim.for_type == ForType::GPUBlock; });
            if (block != dims.rend()) {
                launches.emplace_back(Loop{name, stage.stage, &*block}, stage);
            }
        }
    }
    for (size_t known = 0; known != kernels.size();) {
        known = kernels.size();
        for (const auto &[loop, its_stage] : launches) {
            for (const auto &[other, stage] : launches) {
                if (kernels.count(loop.dim) != 0 && fused_at_or_inside(nest.funcs(), loop, other.func, stage)) {
                    kernels.insert(other.dim);
                }
            }
        }
    }
}

std::set<const Dim *> kernels_with(LoopNest &nest, ForType type) {
    std::set<const Dim *> kernels;
    for (const auto &[name, func] : nest.funcs()) {
        for (const Site &body : has_own_loop(func, type) ? nest.bodies(name) : std::set<Site>()) {
            if (has_loop(body, type)) {
                kernels.insert(kernel_of(body));
            }
        }
    }
    add_fused_kernels(nest, kernels);
    return kernels;
}

}  // namespace

bool move_storage_inside_parallel_loops(LoopNest &nest, Function &func) {
    FuncSchedule &schedule = func.schedule();
    bool moved = false;
    for (const Site &site : nest.sites(func.name())) {
        for (LoopLevel *level : {&schedule.store_level(), &schedule.hoist_storage_level()}) {
            if (const auto inner = parallel_loop_inside(*level, site, schedule.compute_level())) {
                *level = *inner;
                moved = true;
            }
        }
    }
    if (moved) {
        drop_hoisting(func);
    }
    return moved;
}

void drop_hoisting(Function &func) {
    FuncSchedule &schedule = func.schedule();
    if (!schedule.ring_buffer().defined()) {
        schedule.hoist_storage_level() = schedule.store_level();
    }
}

void drop_idle_ring_buffer(LoopNest &nest, Function &func) {
    if (nest.any_site(func, in_kernel) && !func.schedule().async()) {
        func.schedule().ring_buffer() = Expr();
    }
}

bool is_shared_by_lanes(LoopNest &nest, const Function &func) {
    return func.schedule().memory_type() == Halide::MemoryType::Auto && has_own_loop(func, ForType::GPULane) &&
           nest.any_site(func, in_threads);
}

std::set<const Dim *> resolve_lanes(LoopNest &nest, const std::set<std::string> &unstriped) {
    const std::set<const Dim *> with_threads = kernels_with(nest, ForType::GPUThread);
    std::set<const Dim *> as_threads;
    for (const Function &func : nest.stored_funcs()) {
        const Halide::MemoryType memory = func.schedule().memory_type();
        for (const Site &site : nest.sites(func.name())) {
            const bool may_cross_warps =
                is_private(memory) && !in_threads(site) && with_threads.count(kernel_of(site)) != 0;
            // Halide would give each lane a copy, in Heap if its size varies.
            const bool is_repeated_by_lanes =
                memory == Halide::MemoryType::Auto && in_threads(site) &&
                (!has_own_loop(func, ForType::GPULane) || unstriped.count(func.name()) != 0);
            if (may_cross_warps || ((is_global(memory) || is_repeated_by_lanes) && !has_loop(site, ForType::GPULane))) {
                as_threads.insert(kernel_of(site));
            }
        }
    }
    add_fused_kernels(nest, as_threads);
    for (auto [name, func] : nest.funcs()) {
        if (!has_own_loop(func, ForType::GPULane)) {
            continue;
        }
        for (const Site &body : nest.bodies(name)) {
            if (as_threads.count(kernel_of(body)) == 0) {
                continue;
            }
            for (const Loop &loop : body) {
                if (loop.dim->for_type == ForType::GPULane) {
                    loop.dim->for_type = ForType::GPUThread;
                }
            }
            if (is_private(func.schedule().memory_type())) {
                func.schedule().memory_type() = Halide::MemoryType::Auto;  // it was shared by warp shuffles
            }
        }
    }
    return kernels_with(nest, ForType::GPULane);
}

void serialize_rows_of_threads(LoopNest &nest, const Function &func) {
    if (!has_own_loop(func, ForType::GPUThread)) {
        return;
    }
    for (const Site &site : nest.sites(func.name())) {
        for (const Loop &loop : site) {
            serialize_threads(nest.funcs(), loop);
        }
    }
}

}  // namespace spillway::lowering
