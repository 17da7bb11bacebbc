#include "lowering/prepare/prepare.h"

#include "lowering/prepare/adjustments.h"
#include "lowering/prepare/trial.h"
#include "lowering/prepare/windows.h"
#include "lowering/ragged/ragged.h"

namespace spillway::lowering {
namespace {

using Memory = Halide::MemoryType;

/** What to do for the Funcs whose carriers Halide may fail on (see trial.h), from the least drastic. */
enum class Caution { None, ForgetSizes, LeaveToHalide };

/** What trials have shown. */
struct Lessons {
    Caution caution = Caution::None;
    /** The Funcs that lanes share, and that Halide would put in Heap. */
    std::set<std::string> unstriped;
};

bool allows_races(const Function &func) {
    const std::vector<StageDefinition> stages = definitions_of(func);
    return std::any_of(stages.begin(), stages.end(), [](const StageDefinition &stage) {
        return stage.definition.schedule().allow_race_conditions();
    });
}

void check_mark(const Function &func, bool is_output) {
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

void check_marks(const LoopNest &nest) {
    for (auto [name, func] : nest.funcs()) {
        restore_global(func);
        check_mark(func, nest.is_output(func));
    }
}

class Preparation {
public:
    Preparation(const std::vector<Function> &outputs, const Options &options, const std::optional<Target> &known_target,
                const Lessons &lessons)
        : nest(outputs), target(known_target), caution(lessons.caution) {
        check_marks(nest);
        std::vector<Function> stored = nest.stored_funcs();
        for (Function &func : stored) {
            choose_memory(func, options);
        }
        kernels_with_lanes = resolve_lanes(nest, lessons.unstriped);
        for (const Function &func : stored) {
            if (scheduled_in_global.count(func.name()) != 0 || (level_of(func) && reason_to_leave(func).empty())) {
                serialize_rows_of_threads(nest, func);
            }
        }
        stopped_windows = stop_unsound_windows(outputs);
        const std::map<std::string, Raggedness> ragged = shorten_ragged_funcs(outputs, sized_by_us(stored));
        nest = LoopNest(outputs);
        stored = nest.stored_funcs();
        kernels_with_lanes = resolve_lanes(nest, lessons.unstriped);
        may_skip = may_skip_stages(nest);
        for (Function &func : stored) {
            if (is_shared_by_lanes(nest, func)) {
                shared_by_lanes.insert(func.name());
            }
            mark(func);
            if (marks.count(func.name()) != 0 && ragged.count(func.name()) != 0) {
                marks[func.name()].ragged = ragged.at(func.name());
            }
        }
    }

    Marks marks;
    bool has_suspects = false;
    /** The suspects that we place, and whose sizes can't be hidden from Halide. */
    std::vector<std::string> suspects_with_sizes;
    std::set<std::string> shared_by_lanes;
    std::vector<std::string> warnings;

private:
    /** The API of a kernel around the Func that is known to have no driver of ours, if there is one. */
    std::optional<DeviceAPI> foreign_api(const Function &func) {
        for (const Site &site : nest.sites(func.name())) {
            DeviceAPI api = in_kernel(site) ? kernel_of(site)->device_api : DeviceAPI::Host;
            if (api == DeviceAPI::Default_GPU && target) {
                api = get_default_device_api_for_target(*target);
            }
            if (api != DeviceAPI::Host && api != DeviceAPI::Default_GPU && !has_driver(api)) {
                return api;
            }
        }
        return std::nullopt;
    }

    void choose_memory(Function &func, const Options &options) {
        Memory &memory = func.schedule().memory_type();
        const std::optional<DeviceAPI> foreign = foreign_api(func);
        if (is_global(memory)) {
            scheduled_in_global.insert(func.name());
            move_storage_inside_parallel_loops(nest, func);
            if (foreign && target) {
                memory = Memory::Heap;
                warnings.push_back("Func " + func.name() + " is stored in Heap, since " + api_name(*foreign) +
                                   " has no spillway::MemoryType::Global.");
            }
            return;
        }
        const bool is_adopted = memory == Memory::Heap && options.adopt_heap && nest.any_site(func, in_launch);
        if (!foreign && !func.schedule().memoized() && (is_adopted || (memory == Memory::Auto && allows_races(func)))) {
            const bool was_shared = move_storage_inside_parallel_loops(nest, func);
            memory = is_adopted || was_shared ? MemoryType::Global : memory;
            if (is_adopted) {
                adopted.insert(func.name());
            }
        }
    }

    /** Where the Func's storage is made, if its schedule leaves it to us. */
    std::optional<Level> level_of(const Function &func) {
        const Memory type = func.schedule().memory_type();
        if (func.schedule().memoized() ||
            (!is_global(type) && !is_private(type) && type != Memory::Auto && type != Memory::GPUShared)) {
            return std::nullopt;
        }
        if (nest.any_site(func, [](const Site &site) { return in_kernel(site) && !in_threads(site); })) {
            return Level::Block;
        }
        if (nest.any_site(func, in_threads)) {
            return !is_private(type) || has_own_loop(func, ForType::GPUThread) ? std::optional(Level::Thread)
                                                                               : std::nullopt;
        }
        return is_global(type) ? std::optional(Level::Task) : std::nullopt;
    }

    /** Empty if we can place the Func. */
    std::string reason_to_leave(const Function &func) {
        const Memory type = func.schedule().memory_type();
        if (is_global(type)) {
            return "";
        }
        if (const std::optional<DeviceAPI> foreign = foreign_api(func)) {
            return "Spillway has no pool for " + api_name(*foreign);
        }
        const auto is_beside_lanes = [&](const Site &site) {
            return kernels_with_lanes.count(kernel_of(site)) != 0 &&
                   (type != Memory::Auto || !has_loop(site, ForType::GPULane));
        };
        if (nest.any_site(func, is_beside_lanes)) {
            return "its kernel has gpu_lanes";
        }
        return caution == Caution::LeaveToHalide ? "Halide fails to lower the pipeline with it set aside" : "";
    }

    /** An inline reduction is only as large as the point that needs it. */
    std::set<std::string> sized_by_us(const std::vector<Function> &stored) {
        std::set<std::string> names;
        for (const Function &func : stored) {
            if (level_of(func) && reason_to_leave(func).empty() && !is_private(func.schedule().memory_type()) &&
                !func.schedule().compute_level().is_inlined()) {
                names.insert(func.name());
            }
        }
        return names;
    }

    void mark(Function &func) {
        const std::optional<Level> level = level_of(func);
        if (!level) {
            return;
        }
        const FuncSchedule &schedule = func.schedule();
        Mark &mark = marks[func.name()];
        mark = {schedule.memory_type(), schedule.store_level() != schedule.compute_level(),
                scheduled_in_global.count(func.name()) != 0, reason_to_leave(func)};
        mark.is_adopted = adopted.count(func.name()) != 0;
        mark.is_window_stopped = stopped_windows.count(func.name()) != 0;
        mark.is_size_scheduled = std::all_of(func.args().begin(), func.args().end(), [&](const std::string &var) {
            return std::any_of(schedule.bounds().begin(), schedule.bounds().end(),
                               [&](const Bound &bound) { return bound.var == var && bound.extent.defined(); });
        });
        if (!mark.reason_to_leave.empty()) {
            return;
        }
        drop_idle_ring_buffer(nest, func);
        if (nest.any_site(func, in_launch)) {
            drop_hoisting(func);
        }
        const bool is_suspect = !is_private(mark.requested) && may_trip_halide(nest, func, may_skip, spreads);
        has_suspects = has_suspects || is_suspect;
        // Only in a kernel can a size be found again from the indices.
        const bool needs_size = nest.any_site(func, [](const Site &site) { return !in_kernel(site); });
        if (is_suspect && needs_size) {
            suspects_with_sizes.push_back(func.name());
        }
        mark.is_size_forgotten = is_suspect && caution != Caution::None && !needs_size;
        attach_carrier(func, *level, mark.is_size_forgotten);
    }

    LoopNest nest;
    KnownSpreads spreads;
    bool may_skip = false;
    const std::optional<Target> target;
    const Caution caution;
    std::set<std::string> scheduled_in_global, adopted, stopped_windows;
    std::set<const Dim *> kernels_with_lanes;
};

/** Those of `funcs` that are computed, but have no allocation of their own in a kernel. */
std::set<std::string> moved_to_heap(const std::set<std::string> &funcs, const Stmt &lowered) {
    std::set<std::string> moved;
    for_each_node<ProducerConsumer>(lowered, [&](const ProducerConsumer *op) {
        if (funcs.count(op->name) != 0) {
            moved.insert(op->name);
        }
    });
    for_each_node<Allocate>(lowered, [&](const Allocate *op) {
        if (op->memory_type != Memory::Heap && stores_func(op->name)) {
            moved.erase(op->name.substr(0, op->name.find('.')));
        }
    });
    return moved;
}

Lessons learn_by_trials(const std::vector<Function> &outputs, const Options &options,
                        const std::optional<Target> &target) {
    Lessons lessons;
    while (true) {
        const std::vector<Function> copies = deep_copy(outputs, build_environment(outputs)).first;
        const Preparation prepared(copies, options, target, lessons);
        const Trial trial = prepared.has_suspects || !prepared.shared_by_lanes.empty() ? try_lowering(copies) : Trial();
        if (lessons.caution == Caution::LeaveToHalide) {
            if (trial.trips_on_a_size && !prepared.suspects_with_sizes.empty()) {
                refuse("Func " + prepared.suspects_with_sizes.front() + " can't be stored in " +
                       "spillway::MemoryType::Global. Halide fails on its size, which varies inside a kernel, and " +
                       "which is needed outside kernels too. Fix the size with bound_extent, or remove its store_in.");
            }
            break;
        }
        // An error that caution did not cause is the real compile's to report, for the real target.
        if (trial.trips_on_a_size || (trial.has_failed && lessons.caution != Caution::None)) {
            lessons.caution = lessons.caution == Caution::None ? Caution::ForgetSizes : Caution::LeaveToHalide;
            continue;
        }
        const size_t known = lessons.unstriped.size();
        if (trial.lowered.defined()) {
            lessons.unstriped.merge(moved_to_heap(prepared.shared_by_lanes, trial.lowered));
        }
        if (lessons.unstriped.size() == known) {
            break;
        }
    }
    return lessons;
}

}  // namespace

std::vector<Function> copy_funcs(const std::vector<Func> &outputs) {
    std::vector<Function> originals;
    originals.reserve(outputs.size());
    for (const Func &output : outputs) {
        originals.push_back(output.function());
    }
    return deep_copy(originals, build_environment(originals)).first;
}

Marks prepare(const std::vector<Function> &outputs, const Options &options, const std::optional<Target> &target) {
    const Preparation preparation(outputs, options, target, learn_by_trials(outputs, options, target));
    for (const std::string &warning : preparation.warnings) {
        issue_warning(("Warning: Spillway: " + warning + "\n").c_str());
    }
    return preparation.marks;
}

void prepare_for_stock_halide(const std::vector<Function> &outputs) {
    LoopNest nest(outputs);
    check_marks(nest);
    for (Function &func : nest.stored_funcs()) {
        if (is_global(func.schedule().memory_type())) {
            move_storage_inside_parallel_loops(nest, func);
            serialize_rows_of_threads(nest, func);
            func.schedule().memory_type() = nest.any_site(func, in_kernel) ? Memory::Heap : Memory::Auto;
        }
    }
}

}  // namespace spillway::lowering
