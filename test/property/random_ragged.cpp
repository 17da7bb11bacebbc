// Schedules for a ragged algorithm.

#include "lowering/prepare/prepare.h"
#include "property/ragged_algorithm.h"
#include "property/random_pipeline.h"
#include "property/script.h"

namespace spillway::test {
namespace {

using Memory = Halide::MemoryType;

class DrawRagged : Vars {
public:
    DrawRagged(unsigned seed, bool gpu_schedule, bool stock_only)
        : dice(seed), on_gpu(gpu_schedule), stock(stock_only), algorithm(random_ragged_algorithm(dice, !on_gpu)) {}

    RandomPipeline draw() {
        result.output = algorithm.output;
        result.features = algorithm.features;
        const Func plain(lowering::copy_funcs({result.output}).front());
        schedule_output();
        for (const Func &total : algorithm.totals) {
            schedule_total(total);
        }
        for (size_t index = algorithm.producers.size(); index-- > 0;) {
            schedule_producer(index);
        }
        schedule_lengths();
        result.options.max_slots = dice.pick<int>({0, 1, 2, 3});
        result.options.shared_limit = dice.pick<int>({0, 0, 300, 1000});
        result.options.max_threads = on_gpu && dice.chance(5) ? 8 : 0;
        script.code << "spillway::Options options{" << result.options.max_slots << ", 0, "
                    << result.options.shared_limit << ", true, false, " << result.options.max_threads << "};\n";

        result.target = strictly((on_gpu ? gpu() : cpu()).with_feature(Target::NoBoundsQuery));
        result.code =
            algorithm.description + script.code.str() + "Target target(\"" + result.target.to_string() + "\");\n";
        run_on_the_cpu(plain);
        set_exact_inputs(result.output, sizes, algorithm.inputs, strictly(cpu()));
        return result;
    }

private:
    Target strictly(const Target &target) const {
        return algorithm.needs_strict_float ? target.with_feature(Target::StrictFloat) : target;
    }

    /** With every Func at the root. */
    void run_on_the_cpu(Func plain) {
        for (const auto &[name, func] : Internal::find_transitive_calls(plain.function())) {
            if (Internal::starts_with(name, "stage") || Internal::starts_with(name, "total")) {
                Func(func).compute_root();
            }
        }
        set_exact_inputs(plain, sizes, algorithm.inputs, strictly(cpu()));
        result.expected =
            plain.realize(sizes, strictly(cpu()).with_feature(Target::NoBoundsQuery).with_feature(Target::NoAsserts));
    }

    void note(const char *feature) {
        result.features.insert(feature);
    }

    static Named<Func> named(const Func &func) {
        return {func, Script::spell(func)};
    }

    static Named<Stage> update_of(Func func, int update) {
        return {func.update(update), Script::spell(func) + ".update(" + std::to_string(update) + ")"};
    }

    static bool is_pure_along(const Func &func, int update, size_t dimension) {
        return Internal::equal(func.update_args(update).at(dimension), func.args().at(dimension));
    }

    /** Each block or task is at `yo`, and each of its rows at `yi`. */
    void schedule_output() {
        const Named<Func> out = named(result.output);
        const int tile = dice.pick<int>({1, 1, 2, 3, 4});
        is_fused = dice.chance(8);
        algorithm.rows % tile != 0 ? note("partial tiles") : void();
        if (is_fused) {
            SCHEDULE(out, fuse, x, y, y);
        }
        SCHEDULE(out, split, y, yo, yi, tile, dice.chance(4) ? TailStrategy::ShiftInwards : guard);
        const int threads = dice.between(0, 6);
        is_per_thread = on_gpu && threads < (is_fused ? 6 : 2);
        has_threads = on_gpu && threads < 6;
        on_gpu ? SCHEDULE(out, gpu_blocks, yo) : SCHEDULE(out, parallel, yo);
        if (has_threads) {
            SCHEDULE(out, gpu_threads, is_per_thread ? yi : x);
        }
        is_per_row = is_per_thread ? !dice.chance(4) : dice.chance(2);
    }

    Var level() const {
        return is_per_row ? yi : yo;
    }

    bool may_have_threads() const {
        return has_threads && !(is_per_thread && is_per_row);
    }

    void schedule_total(const Func &func) {
        if (dice.chance(2)) {
            return;
        }
        const Named<Func> total = named(func);
        SCHEDULE(total, compute_at, result.output, level());
        for (int update = 0; update < func.num_update_definitions(); update++) {
            SCHEDULE(update_of(func, update), unscheduled);
            if (!is_pure_along(func, update, 0) || func.rvars(update).empty()) {
                continue;
            }
            const Named<Stage> stage = update_of(func, update);
            const RVar r = func.rvars(update).front();
            const int kind = dice.between(0, 7);
            const bool may_vectorize = !algorithm.has_require;
            if (kind <= 1 && may_have_threads()) {
                // A block's threads then meet at each step of the sum.
                SCHEDULE(stage, reorder, x, y, r);
                dice.chance(2) ? SCHEDULE(stage, gpu_threads, x) : SCHEDULE(stage, gpu_threads, x, y);
            } else if (kind <= 2 && algorithm.totals_are_sums && may_vectorize && !on_gpu) {
                SCHEDULE(stage, atomic);
                SCHEDULE(stage, vectorize, r, 8);
            } else if (kind == 3 && algorithm.totals_are_sums && may_vectorize) {
                factor(func, stage, r);
            } else if (kind == 4 && may_vectorize) {
                overshoots = true;
                // The interpreter reports such a branch in stock Halide too.
                const bool needs_guard = algorithm.checks_values || (algorithm.branches_on_rows && on_gpu && on_cuda());
                SCHEDULE(stage, split, y, y, zi, 2, needs_guard ? guard : TailStrategy::RoundUp);
                dice.chance(2) ? SCHEDULE(stage, vectorize, zi) : void();
            } else if (kind == 5) {
                SCHEDULE(stage, unroll, r, 2);
            }
        }
    }

    void factor(const Func &total, Named<Stage> stage, const RVar &r) {
        const RVar group("group");
        const RVar member("member");
        SCHEDULE(stage, split, r, group, member, 4);
        script.code << "Func partial = " << stage.code << ".rfactor(member, z);\n";
        const Named<Func> partial{stage.handle.rfactor(member, z), "partial"};
        SCHEDULE(partial, compute_at, total, x);
        if (dice.chance(2)) {
            SCHEDULE(update_of(partial.handle, 0), vectorize, z);
        }
    }

    void schedule_lengths() {
        const Named<Func> lengths = named(algorithm.counted);
        // Stock Halide too would branch on lengths that were never computed, which the interpreter reports.
        if (const int kind = on_gpu && overshoots ? 3 : dice.between(0, 3); kind == 0) {
            SCHEDULE(lengths, compute_at, result.output, yo);
        } else if (kind <= 2) {
            SCHEDULE(lengths, compute_root);
            (on_gpu && kind == 1) ? SCHEDULE(lengths, gpu_blocks, y) : void();
        }
    }

    void schedule_producer(size_t index) {
        const Func &handle = algorithm.producers[index];
        const Named<Func> func = named(handle);
        if (index > 0 && !handle.has_update_definition() && dice.chance(6)) {
            has_own_loops = false;
            return;
        }
        if (index == 0 && has_own_loops && !on_gpu && dice.chance(3)) {
            SCHEDULE(func, compute_at, algorithm.producers[1], x);
            dice.chance(2) ? SCHEDULE(func, store_at, result.output, level()) : void();
            return;
        }
        has_own_loops = !handle.has_update_definition();
        is_per_row = is_per_row && !dice.chance(8);
        SCHEDULE(func, compute_at, result.output, level());
        const Memory memory = dice.pick<Memory>(
            {global, global, global, MemoryType::GlobalContiguous, MemoryType::GlobalInterleaved, Memory::Auto});
        SCHEDULE(func, store_in, stock && memory != Memory::Auto ? Memory::Heap : memory);
        if (handle.dimensions() == 2 && dice.chance(6)) {
            SCHEDULE(func, reorder_storage, y, x);
        }
        schedule_points({handle, func.code}, handle.dimensions() == 2,
                        dice.pick<TailStrategy>({guard, TailStrategy::RoundUp, TailStrategy::ShiftInwards}));
        for (int update = 0; update < handle.num_update_definitions(); update++) {
            SCHEDULE(update_of(handle, update), never_partition_all);
            if (is_pure_along(handle, update, 0)) {
                schedule_points(update_of(handle, update), false, guard);
            }
        }
    }

    void schedule_points(const Named<Stage> &stage, bool has_rows, TailStrategy tail) {
        const int kind = dice.between(0, 7);
        if (kind == 0 && has_rows) {
            note("fused rows");
            SCHEDULE(stage, fuse, x, y, x);
            dice.chance(2) ? SCHEDULE(stage, split, x, x, zi, 16, tail) : void();
        } else if (kind == 1 && has_rows) {
            note("vectorized rows");
            SCHEDULE(stage, split, y, y, zi, 2, tail);
            SCHEDULE(stage, vectorize, zi);
            has_own_loops = false;
        } else if (kind <= 3) {
            SCHEDULE(stage, split, x, x, zi, 4, tail);
            dice.chance(4) ? SCHEDULE(stage, unroll, zi) : SCHEDULE(stage, vectorize, zi);
        }
        if (may_have_threads() && !(kind == 1 && has_rows) && !dice.chance(4)) {
            dice.chance(5) ? void() : SCHEDULE(stage, split, x, xo, x, 8, tail);
            SCHEDULE(stage, gpu_threads, x);
        }
    }

    Dice dice;
    const bool on_gpu, stock;
    const RaggedAlgorithm algorithm;
    const std::vector<int> sizes = {RaggedAlgorithm::columns, algorithm.rows};
    bool is_fused = false, has_threads = false, is_per_thread = false, is_per_row = false, overshoots = false;
    bool has_own_loops = false;  // the Func just scheduled has one loop over x
    Script script;
    RandomPipeline result;
};

}  // namespace

RandomPipeline random_ragged_tasks(unsigned seed, bool stock) {
    return DrawRagged(seed, false, stock).draw();
}

RandomPipeline random_ragged_kernel(unsigned seed, bool stock) {
    return DrawRagged(seed, true, stock).draw();
}

}  // namespace spillway::test
