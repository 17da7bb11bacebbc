#include "lowering/prepare/prepare.h"

#include <algorithm>
#include <optional>

#include "lowering/prepare/loop_nest.h"
#include "lowering/prepare/trial.h"

namespace spillway::lowering {
namespace {

using Memory = Halide::MemoryType;

bool is_private(Memory type) {
    return type == Memory::Stack || type == Memory::Register;
}

bool in_threads(const Site &site) {
    return has_loop(site, ForType::GPUThread) || has_loop(site, ForType::GPULane);
}

/** Identifies the kernel that a site is in; null on the host. */
const Dim *kernel_of(const Site &site) {
    const auto block = std::find_if(site.begin(), site.end(),
                                    [](const Loop &loop) { return loop.dim->for_type == ForType::GPUBlock; });
    return block != site.end() ? block->dim : nullptr;
}

bool has_own_loop(const Function &func, ForType type) {
    for (const StageDefinition &stage : definitions_of(func)) {
        for (const Dim &dim : stage.definition.schedule().dims()) {
            if (dim.for_type == type) {
                return true;
            }
        }
    }
    return false;
}

bool allows_races(const Function &func) {
    const std::vector<StageDefinition> stages = definitions_of(func);
    return std::any_of(stages.begin(), stages.end(), [](const StageDefinition &stage) {
        return stage.definition.schedule().allow_race_conditions();
    });
}

bool has_storage(const Function &func) {
    return !func.schedule().compute_level().is_inlined() || !func.can_be_inlined();
}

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

class Preparation {
public:
    Preparation(Environment &funcs, const std::vector<Function> &outputs) : env(funcs), nest(funcs, outputs) {
        std::set<std::string> output_names;
        for (const Function &output : outputs) {
            output_names.insert(output.name());
        }
        for (auto &[name, func] : env) {
            const bool is_output = output_names.count(name) != 0;
            check_mark(func, is_output);
            if (!is_output && has_storage(func)) {
                stored.push_back(func);
            }
        }
    }

    Marks run(const Options &options) {
        for (Function &func : stored) {
            if (options.adopt_heap) {
                adopt_heap(func);
            }
            move_storage_inside_parallel_loops(func);
        }
        resolve_lanes();
        serialize_rows_of_threads();

        Marks marks;
        for (Function &func : stored) {
            if (const std::optional<Level> level = level_of(func)) {
                if (level != Level::Task) {
                    hoist_out_of_serial_loops(func);
                }
                const FuncSchedule &schedule = func.schedule();
                marks.emplace(func.name(),
                              Mark{schedule.memory_type(), schedule.store_level() != schedule.compute_level()});
                attach_carrier(func, *level);
            }
        }
        return marks;
    }

    /** The Funcs that hoist_out_of_serial_loops could not take out of all of them. */
    std::set<std::string> left_in_serial_loops;

private:
    static void check_mark(const Function &func, bool is_output) {
        if (has_carrier(func)) {
            refuse("Func " + func.name() + " belongs to a pipeline that is already enabled. Call spillway::enable " +
                   "once, on the final pipeline, and build other pipelines from the original Funcs.");
        }
        if (!is_global(func.schedule().memory_type())) {
            return;
        }
        const std::string subject = "Func " + func.name() + " is stored in spillway::MemoryType::Global, but ";
        if (is_output) {
            refuse(subject + "it is an output, which the caller stores. Remove its store_in.");
        }
        if (!has_storage(func)) {
            refuse(subject + "it is inlined, so it has no storage. Give it a compute_at, or remove its store_in.");
        }
        if (func.schedule().memoized()) {
            refuse(subject + "it is memoized, so the cache stores it. Remove its store_in or its memoize.");
        }
    }

    template<typename Predicate>
    bool any_site(const Function &func, Predicate predicate) {
        const std::set<Site> &sites = nest.sites(func.name());
        return std::any_of(sites.begin(), sites.end(), predicate);
    }

    void adopt_heap(Function &func) {
        const auto in_parallel = [](const Site &site) {
            return kernel_of(site) != nullptr || has_loop(site, ForType::Parallel);
        };
        if (func.schedule().memory_type() == Memory::Heap && !func.schedule().memoized() &&
            any_site(func, in_parallel)) {
            func.schedule().memory_type() = MemoryType::Global;
        }
    }

    /** Halide rejects storage that parallel iterations would share. Each gets its own instead. */
    void move_storage_inside_parallel_loops(Function &func) {
        FuncSchedule &schedule = func.schedule();
        if (!is_global(schedule.memory_type()) && !(schedule.memory_type() == Memory::Auto && allows_races(func))) {
            return;
        }
        for (const Site &site : nest.sites(func.name())) {
            for (LoopLevel *level : {&schedule.store_level(), &schedule.hoist_storage_level()}) {
                if (const auto inner = parallel_loop_inside(*level, site, schedule.compute_level())) {
                    *level = *inner;
                    if (schedule.memory_type() == Memory::Auto) {
                        schedule.memory_type() = MemoryType::Global;
                    }
                }
            }
        }
    }

    /** On CUDA, Halide stripes over the warp every allocation outside a gpu_lanes loop but shared
     * memory. So a kernel that pools one runs its lanes as threads, and the other kernels with lanes
     * leave those allocations to Halide. */
    void resolve_lanes() {
        std::set<const Dim *> pooling;
        for (const Function &func : stored) {
            for (const Site &site : nest.sites(func.name())) {
                if (is_global(func.schedule().memory_type()) && !has_loop(site, ForType::GPULane)) {
                    pooling.insert(kernel_of(site));
                }
            }
        }
        for (auto &[name, func] : env) {
            if (!has_own_loop(func, ForType::GPULane)) {
                continue;
            }
            for (const Site &body : nest.bodies(name)) {
                if (pooling.count(kernel_of(body)) == 0) {
                    kernels_with_lanes.insert(kernel_of(body));
                    continue;
                }
                for (const Loop &loop : body) {
                    if (loop.dim->for_type == ForType::GPULane) {
                        loop.dim->for_type = ForType::GPUThread;
                    }
                }
                if (is_private(func.schedule().memory_type())) {
                    func.schedule().memory_type() = Memory::Auto;  // it was shared by warp shuffles
                }
            }
        }
    }

    /** Halide puts no barrier inside a thread loop, so threads can't share storage that is made in
     * one. Making that loop serial turns it into storage of the block, which the rows take turns at. */
    void serialize_rows_of_threads() {
        std::vector<Function> private_to_threads;
        std::copy_if(stored.begin(), stored.end(), std::back_inserter(private_to_threads), [&](const Function &func) {
            return is_private(func.schedule().memory_type()) && any_site(func, in_threads) &&
                   !has_own_loop(func, ForType::GPUThread);
        });
        for (const Function &func : stored) {
            if (has_own_loop(func, ForType::GPUThread) && level_of(func)) {
                for (const Site &site : nest.sites(func.name())) {
                    std::for_each(site.begin(), site.end(),
                                  [&](const Loop &loop) { serialize(loop, ForType::GPUThread); });
                }
            }
        }
        for (Function &func : private_to_threads) {
            if (!any_site(func, in_threads)) {
                func.schedule().memory_type() = Memory::Auto;  // one thread now computes it for all
            }
        }
    }

    /** Halide's fusion of threads hoists a carrier out of serial loops itself, but then trips over
     * repeated names in a size known only at run time. hoist_storage does the same safely. Unrolling
     * repeats names too, so a loop that the storage can't leave stays rolled. */
    void hoist_out_of_serial_loops(Function &func) {
        FuncSchedule &schedule = func.schedule();
        if (schedule.compute_level().is_inlined() || schedule.ring_buffer().defined()) {
            return;
        }
        const auto is_parallel = [](const Loop &loop) { return loop.dim->is_parallel(); };
        std::map<std::string, LoopLevel> levels;
        for (const Site &site : nest.sites(func.name())) {
            const auto owner = std::find_if(site.rbegin(), site.rend(), is_parallel);
            const LoopLevel level =
                kernel_of(site) != nullptr ? owner->as_level(schedule.compute_level()) : LoopLevel::root().lock();
            levels.emplace(level.to_string(), level);
        }
        const bool hoists =
            levels.size() == 1 && !any_site(func, [&](const Site &site) {
                return kernel_of(site) == nullptr ||
                       parallel_loop_inside(schedule.hoist_storage_level(), site, schedule.compute_level());
            });
        if (hoists && !levels.begin()->second.match(schedule.hoist_storage_level())) {
            schedule.hoist_storage_level() = levels.begin()->second;
        }
        for (const Site &site : nest.sites(func.name())) {
            auto loop = hoists ? std::find_if(site.rbegin(), site.rend(), is_parallel) : site.rbegin();
            for (; kernel_of(site) != nullptr && loop->dim->for_type != ForType::GPUBlock; ++loop) {
                serialize(*loop, ForType::Unrolled);
                if (loop->dim->for_type == ForType::Serial && loop->dim->var != Var::outermost().name()) {
                    left_in_serial_loops.insert(func.name());
                }
            }
        }
    }

    /** Makes the loop serial, if it is of this type. */
    void serialize(const Loop &loop, ForType type) {
        if (loop.dim->for_type != type) {
            return;
        }
        loop.dim->for_type = ForType::Serial;
        loop.dim->device_api = DeviceAPI::None;
        // Loops that compute_with fuses must stay alike.
        for (const auto &[name, func] : env) {
            for (StageDefinition &stage : definitions_of(func)) {
                if (fused_at_or_inside(loop, name, stage)) {
                    for (Dim &dim : stage.definition.schedule().dims()) {
                        if (dim.var == loop.dim->var) {
                            serialize({name, stage.stage, &dim}, type);
                        }
                    }
                }
            }
        }
    }

    bool fused_at_or_inside(const Loop &loop, const std::string &func, const StageDefinition &stage) const {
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

    /** Where the Func's storage is made, if it is ours to place. */
    std::optional<Level> level_of(const Function &func) {
        const Memory type = func.schedule().memory_type();
        if (func.schedule().memoized() || (!is_global(type) && type != Memory::Auto && type != Memory::GPUShared)) {
            return std::nullopt;
        }
        const bool left_to_halide = any_site(func, [&](const Site &site) {
            return kernels_with_lanes.count(kernel_of(site)) != 0 &&
                   (type == Memory::GPUShared || !has_loop(site, ForType::GPULane));
        });
        if (left_to_halide) {
            return std::nullopt;
        }
        if (any_site(func, [](const Site &site) { return kernel_of(site) != nullptr && !in_threads(site); })) {
            return Level::Block;
        }
        if (any_site(func, in_threads)) {
            return Level::Thread;
        }
        return is_global(type) ? std::optional(Level::Task) : std::nullopt;
    }

    Environment &env;
    LoopNest nest;
    std::vector<Function> stored;
    std::set<const Dim *> kernels_with_lanes;
};

}  // namespace

Prepared prepare(const std::vector<Func> &outputs, const Options &options) {
    std::vector<Function> originals;
    originals.reserve(outputs.size());
    for (const Func &output : outputs) {
        originals.push_back(output.function());
    }
    auto [copies, env] = deep_copy(originals, build_environment(originals));
    for (auto &entry : env) {
        entry.second.lock_loop_levels();
    }
    Prepared prepared;
    Preparation preparation(env, copies);
    prepared.marks = preparation.run(options);
    check_that_halide_lowers(copies, preparation.left_in_serial_loops);
    prepared.outputs = std::vector<Func>(copies.begin(), copies.end());
    return prepared;
}

}  // namespace spillway::lowering
