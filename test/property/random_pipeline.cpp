#include "property/random_pipeline.h"

#include "property/random_algorithm.h"
#include "property/script.h"

namespace spillway::test {
namespace {

using Memory = Halide::MemoryType;

class DrawSchedule : Vars {
public:
    DrawSchedule(unsigned seed, bool stock_only) : dice(seed), stock(stock_only), algorithm(random_algorithm(dice)) {}

    RandomPipeline draw() {
        result.output = algorithm.funcs.back().func;
        result.expected = reference(result.output, algorithm.sizes);
        result.features = algorithm.features;
        on_gpu = algorithm.reaches_far || !dice.chance(4);
        is_unmarked = on_gpu && dice.chance(5);
        has_lanes = on_gpu && !is_unmarked && !algorithm.reaches_far && dice.chance(10);
        partitions = dice.chance(4);

        schedule_root(algorithm.funcs.size() - 1);
        for (size_t index = algorithm.funcs.size() - 1; index-- > 0;) {
            schedule_producer(index);
        }
        draw_options();
        result.target = on_gpu ? gpu() : cpu();
        // These halve the time to compile, but would hide a refusal at run time.
        if (!dice.chance(4) && result.options.max_pool_bytes == 0 && !needs_shared) {
            result.target.set_features({Target::NoAsserts, Target::NoBoundsQuery});
        }
        result.code =
            algorithm.description + script.code.str() + "Target target(\"" + result.target.to_string() + "\");\n";
        return result;
    }

private:
    enum class Owner { Block, Row, Thread };

    struct Level {
        Var var;
        Owner owner;
        Var parallel_loop;  // the innermost at or outside it
    };

    struct Tile {
        int columns, per_thread, thread_rows, steps;
    };

    void note(const char *feature) {
        result.features.insert(feature);
    }

    Named<Func> named(size_t index) const {
        return {algorithm.funcs[index].func, Script::spell(algorithm.funcs[index].func)};
    }

    Named<Stage> stage_of(size_t index, size_t step) const {
        Named<Func> func = named(index);
        const int update = static_cast<int>(step) - 1;
        return step == 0
                   ? Named<Stage>{func.handle, func.code}
                   : Named<Stage>{func.handle.update(update), func.code + ".update(" + std::to_string(update) + ")"};
    }

    Named<Stage> specialize(Named<Stage> stage) {
        note("specializations");
        script.code << stage.code << ".specialize(flag);\n";
        return {stage.handle.specialize(algorithm.flag), stage.code + ".specialize(flag)"};
    }

    /** Tiles a Func over blocks and threads, or over tasks. Those before it are computed in these loops. */
    void schedule_root(size_t index) {
        const RandomFunc &func = algorithm.funcs[index];
        const int columns = dice.pick<int>({3, 4, 8});
        const int per_thread = dice.pick<int>({1, 1, 2, 3});
        const int thread_rows = dice.pick<int>({1, 2, 3});
        const int steps = algorithm.reaches_far ? 1 : dice.pick<int>({1, 1, 2, 4});
        const bool has_rows_of_blocks = algorithm.reaches_far || !dice.chance(4);
        const Var tasks = has_rows_of_blocks ? yo : xo;
        const bool nests_tasks = dice.chance(4);
        const bool unrolls_rows = steps <= 2 && dice.chance(5);
        const int work_kind = dice.between(0, 9);
        const bool vectorizes = work_kind == 0 && per_thread == 2;
        for (size_t step = 0; step < func.steps.size(); step++) {
            const Named<Stage> stage = stage_of(index, step);
            const bool may_shift = func.steps.size() == 1 && index + 1 == algorithm.funcs.size();
            const TailStrategy tail = may_shift && dice.chance(3) ? TailStrategy::ShiftInwards : guard;
            SCHEDULE(stage, tile, x, y, xo, yo, xi, yi, columns * per_thread, thread_rows * steps, tail);
            SCHEDULE(stage, split, yi, rows, yi, thread_rows, guard);
            SCHEDULE(stage, split, xi, xi, work, per_thread, guard);
            if (on_gpu) {
                has_rows_of_blocks ? SCHEDULE(stage, gpu_blocks, xo, yo) : SCHEDULE(stage, gpu_blocks, xo);
                SCHEDULE(stage, gpu_threads, yi);
                has_lanes ? SCHEDULE(stage, gpu_lanes, xi) : SCHEDULE(stage, gpu_threads, xi);
            } else {
                SCHEDULE(stage, parallel, tasks);
                nests_tasks ? SCHEDULE(stage, parallel, yi) : void();
            }
            unrolls_rows ? SCHEDULE(stage, unroll, rows) : void();
            vectorizes ? SCHEDULE(stage, vectorize, work) : work_kind <= 1 ? SCHEDULE(stage, unroll, work) : void();
            partitions ? void() : SCHEDULE(stage, never_partition_all);
            if (func.steps[step].reads && index + 1 == algorithm.funcs.size() &&
                (algorithm.bypass.defined() || dice.chance(20))) {
                specialize(stage);
            }
        }
        const Var inner = nests_tasks ? yi : tasks;
        levels = {{xo, Owner::Block, on_gpu ? xo : tasks},
                  {rows, Owner::Block, on_gpu ? xo : tasks},
                  {yi, Owner::Row, on_gpu ? yi : inner},
                  {xi, Owner::Thread, on_gpu ? xi : inner}};
        if (!vectorizes) {
            levels.push_back({work, Owner::Thread, on_gpu ? xi : inner});
        }
        tile = {columns, per_thread, thread_rows, steps};
        root = index;
        level = algorithm.reaches_far ? 0 : levels.size() - 1;
        has_own_loops = false;
    }

    void schedule_producer(size_t index) {
        const RandomFunc &drawn = algorithm.funcs[index];
        const RandomFunc &consumer = algorithm.funcs[index + 1];
        const Named<Func> func = named(index);
        const bool is_alone =
            std::all_of(algorithm.funcs.begin(), algorithm.funcs.begin() + static_cast<int>(index) + 1,
                        [](const RandomFunc &each) { return each.consumers == 1; });
        const auto reading_steps = [](const RandomFunc &each) {
            return std::count_if(each.steps.begin(), each.steps.end(), [](const Step &step) { return step.reads; });
        };
        if (algorithm.ends_pointwise && index + 2 == algorithm.funcs.size() && on_gpu && !has_lanes) {
            schedule_accumulator(index);
            return;
        }
        if (sum_outside_threads && drawn.consumers == 1 && reading_steps(consumer) == 1) {
            SCHEDULE(func, compute_at, consumer.func, *std::exchange(sum_outside_threads, std::nullopt));
            draw_memory(func, Owner::Block);
            for (size_t step = 0; step < drawn.steps.size(); step++) {
                schedule_own_loops(index, step, Owner::Block);
            }
            return;
        }
        sum_outside_threads.reset();
        if (index > 0 && is_alone && dice.chance(8)) {
            SCHEDULE(func, compute_root);
            if (dice.chance(2)) {
                note("async");
                SCHEDULE(func, async);
            }
            schedule_root(index);
            return;
        }
        if (drawn.steps.size() == 1 && index > 0 && dice.chance(8)) {
            has_own_loops = false;
            return;
        }
        if (drawn.consumers == 1 && has_own_loops && reading_steps(consumer) == 1 && dice.chance(4)) {
            SCHEDULE(func, compute_at, consumer.func, x);
            draw_memory(func, Owner::Thread);
            partitions ? void() : SCHEDULE(func, never_partition_all);
            return;
        }
        level = dice.chance(2) ? level : static_cast<size_t>(dice.between(0, static_cast<int>(level)));
        // Lanes run on OpenCL only as threads, which a block's Global Func makes of them.
        level = has_lanes && index == 0 && !dice.chance(4) ? 0 : level;
        SCHEDULE(func, compute_at, algorithm.funcs[root].func, levels[level].var);
        draw_storage(func, draw_memory(func, levels[level].owner));
        for (size_t step = 0; step < drawn.steps.size(); step++) {
            schedule_own_loops(index, step, levels[level].owner);
        }
    }

    /** Gives each stage's points to the threads that the output has them on, or now and then to others. */
    void schedule_accumulator(size_t index) {
        note("accumulators");
        const Named<Func> func = named(index);
        level = static_cast<size_t>(dice.between(0, 1));
        SCHEDULE(func, compute_at, algorithm.funcs[root].func, levels[level].var);
        if (const int kind = dice.between(0, 3); kind < 2 && !is_unmarked) {
            SCHEDULE(func, store_in, kind == 0 ? Memory::Register : Memory::Stack);
        }
        if (!dice.chance(6)) {
            SCHEDULE(func, bound_storage, x, tile.columns * tile.per_thread);
            SCHEDULE(func, bound_storage, y, tile.thread_rows * (level == 0 ? tile.steps : 1));
        }
        for (size_t step = 0; step < algorithm.funcs[index].steps.size(); step++) {
            const Named<Stage> stage = stage_of(index, step);
            const int per_thread = dice.chance(10) ? dice.between(1, 3) : tile.per_thread;
            const std::optional<RVar> &sum = algorithm.funcs[index].steps[step].reduces;
            const TailStrategy tail = dice.pick<TailStrategy>({guard, TailStrategy::RoundUp});
            SCHEDULE(stage, tile, x, y, x, zo, zi, y, per_thread, tile.thread_rows,
                     per_thread == tile.per_thread ? tail : guard);
            SCHEDULE(stage, reorder, zi, x, y, zo);
            if (sum && dice.chance(2)) {
                SCHEDULE(stage, reorder, zi, x, y, zo, *sum);
                sum_outside_threads = sum;
            }
            dice.chance(12) ? SCHEDULE(stage, reorder, y, x) : void();
            SCHEDULE(stage, gpu_threads, x, y);
            const int kind = dice.between(0, 2);
            kind == 0 && per_thread == 2 ? SCHEDULE(stage, vectorize, zi)
            : kind == 1                  ? SCHEDULE(stage, unroll, zi)
                                         : void();
            partitions ? void() : SCHEDULE(stage, never_partition_all);
        }
        has_own_loops = false;
    }

    /** Returns whether it is the pool. */
    bool draw_memory(const Named<Func> &func, Owner owner) {
        const int kind = is_unmarked ? 0 : has_lanes && owner == Owner::Block ? 3 : dice.between(0, on_gpu ? 11 : 8);
        if (kind <= 2) {
            return false;
        }
        if (kind == 8) {
            result.options.adopt_heap = true;
            SCHEDULE(func, store_in, Memory::Heap);
        } else if (kind == 9 || (kind > 9 && owner == Owner::Block)) {
            needs_shared = needs_shared || kind == 9;
            SCHEDULE(func, store_in, kind == 9 ? Memory::GPUShared : Memory::Stack);
        } else {
            const Memory pooled = kind == 4   ? MemoryType::GlobalContiguous
                                  : kind == 5 ? MemoryType::GlobalInterleaved
                                              : global;
            SCHEDULE(func, store_in, stock ? Memory::Heap : pooled);
            return true;
        }
        return false;
    }

    void draw_storage(const Named<Func> &func, bool is_pooled) {
        const Func &out = algorithm.funcs[root].func;
        const Level &at = levels[level];
        const bool is_serial = at.var.same_as(rows) || at.var.same_as(work);
        const int kind = dice.between(0, 7);
        if (kind == 0 && is_serial) {
            SCHEDULE(func, store_at, out, levels[level - 1].var);
        } else if (kind == 1 && is_serial) {
            SCHEDULE(func, hoist_storage, out, levels[level - 1].var);
        } else if (kind == 2 && is_pooled) {
            // Stock Halide refuses these two, so it gets what Spillway makes of them.
            stock ? SCHEDULE(func, store_at, out, at.parallel_loop) : SCHEDULE(func, store_root);
        } else if (kind == 3 && is_pooled && !stock) {
            SCHEDULE(func, hoist_storage_root);
        } else if (kind >= 6 && !on_gpu && at.owner == Owner::Block) {
            note("async");
            SCHEDULE(func, async);
        }
    }

    void schedule_own_loops(size_t index, size_t step, Owner owner) {
        const RandomFunc &drawn = algorithm.funcs[index];
        Named<Stage> stage = stage_of(index, step);
        has_own_loops = true;
        partitions ? void() : SCHEDULE(stage, never_partition_all);
        const std::optional<RVar> &sum = drawn.steps[step].reduces;
        if (sum && drawn.func.type() == UInt(32) && owner == Owner::Block && !dice.chance(4)) {
            note("atomics");
            SCHEDULE(stage, atomic);
            on_gpu ? SCHEDULE(stage, gpu_threads, *sum) : SCHEDULE(stage, parallel, *sum);
            has_own_loops = false;
            return;
        }
        if (step == 0 && dice.chance(20)) {
            stage = specialize(stage);
            has_own_loops = false;
        }
        const TailStrategy tail = dice.pick<TailStrategy>({guard, TailStrategy::RoundUp});
        if (const int lanes = dice.pick<int>({1, 1, 1, 1, 2, 4}); lanes > 1 && !algorithm.reaches_far) {
            SCHEDULE(stage, split, x, x, zi, lanes, step == 0 || dice.chance(2) ? tail : guard);
            SCHEDULE(stage, vectorize, zi);
        }
        const int threads = algorithm.reaches_far               ? 5
                            : !on_gpu || owner == Owner::Thread ? 0
                                                                : dice.between(0, owner == Owner::Row ? 2 : 6);
        const int width = dice.pick<int>({3, 4, 8});
        if (threads == 1) {
            SCHEDULE(stage, split, x, z, x, width, tail);
            has_lanes ? SCHEDULE(stage, gpu_lanes, x) : SCHEDULE(stage, gpu_threads, x);
        } else if (threads == 2) {
            SCHEDULE(stage, gpu_threads, x);
        } else if (threads == 3 || threads == 4) {
            SCHEDULE(stage, tile, x, y, z, zo, x, y, width, 2, tail);
            SCHEDULE(stage, gpu_threads, x, y);
        } else if (threads > 4) {
            SCHEDULE(stage, gpu_threads, x, y);
        }
    }

    void draw_options() {
        Options &options = result.options;
        has_lanes ? note("lanes") : void();
        algorithm.reaches_far ? note("oversized blocks") : void();
        if (is_unmarked) {
            note("unmarked Funcs under default Options");
        } else {
            options.max_slots = dice.pick<int>({0, 1, 2, 3, 5});
            // GPUShared over the limit is refused by design.
            options.shared_limit = needs_shared ? 0 : dice.pick<int>({0, 1, 64, 300, 1000});
            options.max_threads =
                on_gpu && !algorithm.reaches_far && dice.chance(3) ? dice.pick<int>({1, 5, 8, 24}) : 0;
            options.max_pool_bytes = dice.chance(6) ? dice.pick<int>({2000, 6000, 50000}) : 0;
        }
        options.max_threads > 0 ? note("oversized blocks") : void();
        options.max_pool_bytes > 0 ? note("budgets") : void();
        script.code << "spillway::Options options{" << options.max_slots << ", " << options.max_pool_bytes << ", "
                    << options.shared_limit << ", true, " << std::boolalpha << options.adopt_heap << ", "
                    << options.max_threads << "};\n";
        if (!is_unmarked && dice.chance(3)) {
            note("options for one kernel");
            const Func &launcher = dice.chance(2) ? algorithm.funcs[root].func : result.output;
            KernelOptions &own = options.kernels[Script::spell(launcher)];
            own.max_slots = dice.pick<int>({0, 1, 4});
            own.shared_limit = dice.pick<int>({0, needs_shared ? 0 : 200, 1 << 20});
            own.max_threads =
                algorithm.reaches_far ? dice.pick<int>({0, 100, 1024}) : dice.pick<int>({0, 2, 7, 16, 40});
            script.code << "options.kernels[\"" << Script::spell(launcher) << "\"] = {" << own.max_slots << ", "
                        << own.shared_limit << ", " << own.max_threads << "};\n";
        }
    }

    Dice dice;
    const bool stock;
    const RandomAlgorithm algorithm;
    Script script;
    RandomPipeline result;
    const Var rows{"rows"}, work{"work"};
    bool on_gpu = false, is_unmarked = false, has_lanes = false, partitions = false, needs_shared = false;

    Tile tile = {};
    std::optional<RVar> sum_outside_threads;  // of the Func just scheduled
    size_t root = 0;                          // the Func whose loops the next is computed in
    std::vector<Level> levels;                // of that Func, outermost first
    size_t level = 0;                         // the outermost of the next Func's consumers, which it must not be inside
    bool has_own_loops = false;  // the Func just scheduled has a loop over x that a producer can be computed at
};

}  // namespace

RandomPipeline random_pipeline(unsigned seed, bool stock) {
    return DrawSchedule(seed, stock).draw();
}

}  // namespace spillway::test
