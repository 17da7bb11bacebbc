#include "support/random_pipeline.h"

#include <random>
#include <sstream>

namespace spillway::test {
namespace {

using Memory = Halide::MemoryType;

class Draw : Vars {
public:
    Draw(unsigned seed, bool stock_only) : random(seed), stock(stock_only) {}

    RandomPipeline pipeline() {
        RandomPipeline result;
        on_gpu = !chance(4);
        define_stages();
        result.output = stages.back().func;
        result.expected = reference(result.output, {between(24, 45), between(12, 21)});
        schedule_output();
        size_t level = levels.size() - 1;
        for (size_t index = stages.size() - 2; index > 0; index--) {
            schedule_stage(index, level);
        }
        result.target = on_gpu ? opencl() : cpu();
        result.options.max_slots = pick<int>({0, 1, 2, 3, 5});
        result.options.shared_limit = pick<int>({0, 0, 64, 300, 1000, 4000});
        log << result.options.max_slots << " slots, shared limit " << result.options.shared_limit << "\n";
        result.description = log.str();
        return result;
    }

private:
    struct StageInfo {
        Func func;
        int consumers = 0;
        bool has_own_loops = false;
    };

    enum class Owner { Block, Row, Thread };

    struct Level {
        Var var;
        Owner owner;
    };

    int between(int low, int high) {
        return low + static_cast<int>(random() % static_cast<unsigned>(high - low + 1));
    }

    /** True one time in `odds`. */
    bool chance(int odds) {
        return between(1, odds) == 1;
    }

    template<typename T>
    T pick(const std::vector<T> &choices) {
        return choices[random() % choices.size()];
    }

    Expr coordinate(const Var &var) {
        const int kind = between(0, 11);
        const int offset = between(-2, 2);
        return kind == 0   ? var + reach
               : kind == 1 ? var / 2 + offset
               : kind == 2 ? clamp(var + offset, 1, 19)
                           : var + offset;
    }

    /** All arithmetic is in uint32, so that every target agrees exactly. */
    Expr read(StageInfo &source, const Expr &column, const Expr &row) const {
        Expr total = cast<uint32_t>(0);
        for (int element = 0; element < source.func.outputs(); element++) {
            const Expr value =
                source.func.outputs() > 1 ? Expr(source.func(column, row)[element]) : source.func(column, row);
            total = total * 3 + cast<uint32_t>(value);
        }
        return total;
    }

    Expr read_around(StageInfo &source) {
        source.consumers++;
        Expr total = read(source, x, y);
        for (int tap = between(1, 2); tap > 0; tap--) {
            const Expr column = coordinate(x);
            total = total * 5 + read(source, column, coordinate(y));
        }
        return total;
    }

    Expr as_random_type(const Expr &value) {
        const Type type = pick<Type>({UInt(8), UInt(16), UInt(32), UInt(32), Float(32), UInt(64)});
        return cast(type, type.is_float() ? value % 4093 : value);
    }

    void define_stages() {
        reach.set(between(0, 5));
        stages.push_back({BoundaryConditions::repeat_edge(random_input(UInt(8), {32, 16}))});
        for (int left = between(2, 5); left > 0; left--) {
            Expr value = read_around(stages.back());
            if (stages.size() > 2 && chance(3)) {
                value =
                    value ^ read_around(stages[static_cast<size_t>(between(1, static_cast<int>(stages.size()) - 2))]);
            }
            Func func("stage_" + std::to_string(stages.size()));
            const int kind = left == 1 ? 2 : between(0, 5);
            const Expr first = as_random_type(value);
            if (kind == 0) {
                func(x, y) = Tuple(first, as_random_type(value >> 3));
            } else {
                func(x, y) = first;
            }
            if (kind == 1 && !first.type().is_float()) {
                const RDom tap(0, reach + 1);
                func(x, y) += cast(first.type(), read(stages.back(), x + tap, y));
            }
            stages.push_back({func});
        }
    }

    void schedule_output() {
        Func out = stages.back().func;
        const Var rows("rows");
        const Var work("work");
        const auto tail = pick<TailStrategy>({guard, guard, TailStrategy::ShiftInwards});
        const int columns = pick<int>({3, 4, 8});
        const int per_thread = pick<int>({1, 1, 2, 3});
        const int thread_rows = pick<int>({1, 2, 3});
        const int steps = pick<int>({1, 1, 2, 4});
        out.tile(x, y, xo, yo, xi, yi, columns * per_thread, thread_rows * steps, tail)
            .split(yi, rows, yi, thread_rows, guard)
            .split(xi, xi, work, per_thread, guard);
        levels = {
            {xo, Owner::Block}, {rows, Owner::Block}, {yi, Owner::Row}, {xi, Owner::Thread}, {work, Owner::Thread}};
        if (on_gpu) {
            chance(4) ? out.gpu_blocks(xo) : out.gpu_blocks(xo, yo);
            out.gpu_threads(xi, yi);
            parallel_loops = {xo, xo, yi, xi, xi};
        } else {
            parallel_loops.assign(levels.size(), chance(4) ? xo : yo);
            out.parallel(parallel_loops.front());
            if (chance(4)) {
                out.parallel(yi);
                std::fill(parallel_loops.begin() + 2, parallel_loops.end(), yi);
            }
        }
        for (const Var &var : {rows, work}) {
            if (chance(5)) {
                out.unroll(var);
                log << "unroll " << var.name() << "; ";
            }
        }
        log << (on_gpu ? "GPU" : "CPU") << " tiles of " << columns << "*" << per_thread << " by " << thread_rows << "*"
            << steps << ", " << tail << "\n";
    }

    /** `level` is the outermost level of the stage's consumers, which it must not be inside. */
    void schedule_stage(size_t index, size_t &level) {
        StageInfo &stage = stages[index];
        Func func = stage.func;
        const Func &out = stages.back().func;
        log << func.name()
            << (func.outputs() > 1             ? " (tuple)"
                : func.has_update_definition() ? " (update)"
                                               : "")
            << ": ";
        if (!func.has_update_definition() && chance(8)) {
            log << "inline\n";
            return;
        }
        const std::vector<Memory> memories = {global,
                                              global,
                                              global,
                                              MemoryType::GlobalContiguous,
                                              MemoryType::GlobalInterleaved,
                                              Memory::Auto,
                                              Memory::Auto,
                                              Memory::Auto,
                                              Memory::GPUShared};
        const auto choice = static_cast<size_t>(between(0, on_gpu ? 8 : 6));
        const bool is_pooled = choice < 5;
        func.store_in(stock && is_pooled ? Memory::Heap : memories[choice]);
        log << "memory " << choice;

        const StageInfo &consumer = stages[index + 1];
        if (stage.consumers == 1 && consumer.has_own_loops && !consumer.func.has_update_definition() && chance(4)) {
            func.compute_at(consumer.func, x);
            log << ", at its consumer's x\n";
            return;
        }
        level = chance(2) ? level : static_cast<size_t>(between(0, static_cast<int>(level)));
        func.compute_at(out, levels[level].var);
        log << ", at " << levels[level].var.name();
        const bool is_serial = levels[level].var.name() == "rows" || levels[level].var.name() == "work";
        const int storage = between(0, 5);
        if (storage == 0 && is_serial) {
            func.store_at(out, levels[level - 1].var);
            log << ", slides";
        } else if (storage == 1 && is_serial) {
            func.hoist_storage(out, levels[level - 1].var);
            log << ", hoisted";
        } else if (storage == 2 && is_pooled) {
            // Stock Halide refuses that, so it gets the level that Spillway moves the storage to.
            stock ? func.store_at(out, parallel_loops[level]) : func.store_root();
            log << ", store_root";
        }
        schedule_own_loops(stage, levels[level].owner);
        log << "\n";
    }

    void schedule_own_loops(StageInfo &stage, Owner owner) {
        stage.has_own_loops = true;
        const int threads = !on_gpu || owner == Owner::Thread ? 0 : owner == Owner::Row ? between(0, 1) : between(0, 4);
        const int lanes = pick<int>({1, 1, 2, 4});
        const int width = pick<int>({3, 4, 8});
        const auto tail = pick<TailStrategy>({guard, TailStrategy::RoundUp});
        std::vector<Stage> definitions = {stage.func};
        if (stage.func.has_update_definition()) {
            definitions.push_back(stage.func.update());
        }
        for (Stage &definition : definitions) {
            // Halide's OpenCL back end has no predicated vectors, so these round up.
            definition.split(x, x, zi, lanes, TailStrategy::RoundUp).vectorize(zi);
            if (threads == 1 || threads == 2) {
                definition.split(x, z, x, width, tail).gpu_threads(x);
            } else if (threads > 2) {
                definition.tile(x, y, z, zo, x, y, width, 2, tail).gpu_threads(x, y);
            }
        }
        log << ", " << lanes << " lanes, thread pattern " << threads << " of width " << width << ", " << tail;
    }

    std::mt19937 random;
    const bool stock;
    bool on_gpu = false;
    Param<int> reach{"reach"};
    std::vector<StageInfo> stages;    // the input first, and the output last
    std::vector<Level> levels;        // outermost first
    std::vector<Var> parallel_loops;  // the innermost at or outside each level
    std::ostringstream log;
};

}  // namespace

RandomPipeline random_pipeline(unsigned seed, bool stock) {
    return Draw(seed, stock).pipeline();
}

}  // namespace spillway::test
