#include "explain/steps.h"

#include "lowering/prepare/carrier.h"
#include "lowering/prepare/loop_nest.h"
#include "lowering/prepare/trial.h"

namespace spillway::explaining {
namespace {

using namespace lowering;

/** Adds the producers that would otherwise be computed within a loop that one of `moved` is leaving. */
void add_stranded_producers(const Environment &env, std::set<std::string> &moved) {
    std::map<std::string, Environment> producers;
    for (const auto &[name, func] : env) {
        producers[name] = find_transitive_calls(func);
    }
    for (std::vector<std::string> pending(moved.begin(), moved.end()); !pending.empty();) {
        const std::string consumer = pending.back();
        pending.pop_back();
        for (const auto &[name, func] : producers[consumer]) {
            const LoopLevel &level = func.schedule().store_level();
            const bool is_stranded = !level.is_inlined() && !level.is_root() && level.func() != consumer &&
                                     producers[level.func()].count(consumer) != 0;
            if (is_stranded && moved.insert(name).second) {
                pending.push_back(name);
            }
        }
    }
}

/** Drops what was said of the Func's tile. */
void move_to(Function &func, const LoopLevel &level, Halide::MemoryType memory) {
    FuncSchedule &schedule = func.schedule();
    schedule.compute_level() = schedule.store_level() = schedule.hoist_storage_level() = level;
    schedule.memory_type() = memory;
    schedule.async() = false;
    schedule.ring_buffer() = Expr();
    std::vector<Bound> &bounds = schedule.bounds();
    bounds.erase(std::remove_if(bounds.begin(), bounds.end(), [](const Bound &bound) { return !bound.min.defined(); }),
                 bounds.end());
    for (StorageDim &dim : schedule.storage_dims()) {
        dim.bound = dim.fold_factor = Expr();
    }
}

/** One loop for each variable. Halide's bounds on fused ones can be far looser than what is computed. */
void drop_splits(Function &func) {
    for (StageDefinition &stage : definitions_of(func)) {
        StageSchedule &schedule = stage.definition.schedule();
        std::vector<Dim> dims;
        for (const ReductionVariable &rvar : schedule.rvars()) {
            dims.push_back({rvar.var, ForType::Serial, DeviceAPI::None, DimType::ImpureRVar, Partition::Never});
        }
        for (size_t i = 0; i < func.args().size(); i++) {
            if (equal(stage.definition.args()[i], Variable::make(Int(32), func.args()[i]))) {
                dims.push_back({func.args()[i], ForType::Serial, DeviceAPI::None, DimType::PureVar, Partition::Never});
            }
        }
        dims.push_back(schedule.dims().back());
        schedule.dims() = dims;
        schedule.splits().clear();
        schedule.fuse_level().level = LoopLevel::inlined().lock();
    }
}

/** Drops the splits of each Func that is `moved` or has fused loops, and of all that is computed inside one. What was
 * inside those loops is small, and stays with its Func, on the stack. */
void drop_tiles(const Environment &env, const std::vector<Function> &outputs, const std::set<std::string> &moved) {
    std::set<std::string> dropped;
    const std::vector<std::string> order = topological_order(outputs, env);
    for (const std::string &name : reverse_view(order)) {
        Function func = env.at(name);
        const LoopLevel level = func.schedule().compute_level();
        const bool is_inside = !level.is_inlined() && !level.is_root() && dropped.count(level.func()) != 0;
        if (is_inside) {
            move_to(func, {level.func(), Var::outermost().name(), false, level.get_stage_index(), true},
                    Halide::MemoryType::Stack);
        }
        if (!func.has_extern_definition() && (is_inside || moved.count(name) != 0 || has_fused_loops(func))) {
            drop_splits(func);
            dropped.insert(name);
        }
    }
    // Nothing can be computed with a loop that is gone.
    for (const auto &[name, func] : env) {
        for (StageDefinition &stage : definitions_of(func)) {
            LoopLevel &level = stage.definition.schedule().fuse_level().level;
            if (!level.is_inlined() && dropped.count(level.func()) != 0) {
                const bool stays_beside = moved.count(level.func()) == 0 && func.schedule().compute_level().is_root();
                level = stays_beside
                            ? LoopLevel(level.func(), Var::outermost().name(), false, level.get_stage_index(), true)
                            : LoopLevel::inlined().lock();
            }
        }
    }
}

void run_on_host(Function &func) {
    for (StageDefinition &stage : definitions_of(func)) {
        StageSchedule &schedule = stage.definition.schedule();
        for (Dim &dim : schedule.dims()) {
            dim.for_type = dim.for_type == ForType::Parallel ? dim.for_type : ForType::Serial;
            dim.device_api = DeviceAPI::None;
        }
        schedule.prefetches().clear();
    }
}

}  // namespace

Stmt lower_at_root(const std::vector<Function> &outputs, std::set<std::string> fused) {
    const std::vector<Function> copies = deep_copy(outputs, build_environment(outputs)).first;
    substitute_wrappers(copies);
    LoopNest nest(copies);
    std::set<std::string> in_kernels;
    for (const Function &func : nest.stored_funcs()) {
        if (nest.any_site(func, in_kernel)) {
            (func.schedule().memory_type() == Halide::MemoryType::Heap ? fused : in_kernels).insert(func.name());
        }
    }
    add_stranded_producers(nest.funcs(), fused);
    for (auto [name, func] : nest.funcs()) {
        Halide::MemoryType &memory = func.schedule().memory_type();
        memory = in_kernels.count(name) != 0 ? Halide::MemoryType::Stack
                 : is_global(memory)         ? Halide::MemoryType::Auto
                                             : memory;
        if (fused.count(name) != 0) {
            move_to(func, LoopLevel::root().lock(), Halide::MemoryType::Heap);
        }
        run_on_host(func);
    }
    drop_tiles(nest.funcs(), copies, fused);
    try {
        return exceptions_enabled() ? lower_until_custom_passes(copies, get_host_target()) : Stmt();
    } catch (const Halide::Error &) {
        return {};
    }
}

}  // namespace spillway::explaining
