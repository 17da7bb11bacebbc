// Funcs that are read up to a loaded length, in ways that do and don't let them be shortened.

#include "lowering/prepare/loop_nest.h"
#include "property/dice.h"
#include "property/random_pipeline.h"
#include "property/script.h"

namespace spillway::test {
namespace {

using Memory = Halide::MemoryType;

class DrawRagged : Vars {
public:
    DrawRagged(unsigned seed, bool stock_only) : dice(seed), stock(stock_only) {}

    RandomPipeline draw() {
        draw_lengths();
        for (int left = dice.pick<int>({1, 1, 2, 2, 3}); left > 0; left--) {
            define_producer();
        }
        define_output();
        result.expected = reference(result.output, {columns, rows});
        schedule_output();
        for (size_t index = producers.size(); index-- > 0;) {
            schedule_producer(index);
        }
        result.options.max_slots = dice.pick<int>({0, 1, 2, 3});
        result.options.shared_limit = dice.pick<int>({0, 0, 300, 1000});
        result.options.max_threads = on_gpu && dice.chance(5) ? 8 : 0;
        script.code << "spillway::Options options{" << result.options.max_slots << ", 0, "
                    << result.options.shared_limit << ", true, false, " << result.options.max_threads << "};\n";
        result.target = on_gpu ? gpu() : cpu();
        result.code = script.code.str() + "Target target(\"" + result.target.to_string() + "\");\n";
        return result;
    }

private:
    void draw_lengths() {
        Buffer<int> counts(rows + 1, "lengths");
        Buffer<int> starts(rows + 2, "pointers");
        starts(0) = dice.between(0, 3);
        script.code << "// bound " << bound << ", lengths";
        for (int row = 0; row <= rows; row++) {
            counts(row) = dice.chance(8) ? dice.pick<int>({0, 0, -3, bound, bound + 9}) : dice.between(1, bound / 6);
            starts(row + 1) = starts(row) + counts(row);
            script.code << " " << counts(row);
        }
        script.code << "\n";
        ImageParam lengths(Int(32), 1, "lengths");
        ImageParam pointers(Int(32), 1, "pointers");
        lengths.set(counts);
        pointers.set(starts);
        counted(y) = lengths(y) + 1;
        start = clamp(pointers(y), 0, bound);
        end = clamp(pointers(y + 1), 0, bound);
        length = dice.pick<Expr>({lengths(y), lengths(y), clamp(lengths(y), 0, bound), lengths(y / 2), lengths(1),
                                  cast<int>(cast<uint8_t>(lengths(y))), pointers(y + 1) - pointers(y), counted(y),
                                  counted(y), min(lengths(y), lengths(y + 1))});
    }

    Expr read(const Expr &at, const Expr &row) const {
        if (producers.empty()) {
            return cast<uint32_t>(input(clamp(at, 0, 63), row));
        }
        const Func &source = producers.back();
        const FuncRef values = source.dimensions() == 1 ? source(at) : source(at, row);
        return source.outputs() > 1 ? cast<uint32_t>(values[0]) * 3 + values[1] : cast<uint32_t>(values);
    }

    void define_producer() {
        Func func("stage_" + std::to_string(producers.size()));
        const bool has_rows = (!producers.empty() && producers.back().dimensions() == 2) || !dice.chance(3);
        const Expr row = has_rows ? Expr(y) : 2;
        const auto at = [&](const Expr &place) { return has_rows ? func(place, y) : func(place); };
        const RDom tap(-1, 3);
        const int kind = dice.between(0, has_rows ? 7 : 6);
        const Expr source = kind == 0   ? read(x - 1, row) + read(x + 2, row)
                            : kind == 1 ? sum(read(x + tap, row))
                            : kind == 2 ? read(x / 2, row)
                            : kind == 3 ? read(x, row) ^ read(0, row)
                            : kind == 7 ? read(clamp(length - 1 - x, 0, bound), row)
                                        : read(x, row);
        const Expr value = source * 3 + cast<uint32_t>(x + row);
        if (dice.chance(8)) {
            at(x) = Tuple(cast<uint8_t>(value), value >> 2);
        } else {
            at(x) = cast(dice.pick<Type>({UInt(16), UInt(32), UInt(32), UInt(64)}), value);
        }
        for (int left = func.outputs() == 1 ? dice.pick<int>({0, 0, 0, 1, 1, 2}) : 0; left > 0; left--) {
            RDom each(1, bound - 1);
            const RDom vote(0, 9);
            const int update = dice.between(0, 4);
            if (has_rows && dice.chance(2)) {
                each.where(each < length);
            }
            update == 0   ? at(x) += cast(func.type(), x)
            : update == 1 ? at(each) += at(each - 1)
            : update == 2 ? at(vote * vote) += cast(func.type(), 1)
            : update == 3 ? at(each) = cast(func.type(), each * 7)
                          : at(bound - 1 - each) += at(bound - each);
        }
        describe(func);
        producers.push_back(func);
    }

    Expr draw_term(RDom &r) {
        switch (dice.between(0, 9)) {
        case 0:
            r.where(r < end - start);
            return read(start + r, y);
        case 1:
            r.where(r >= start && r < end);
            return read(r, y);
        case 2:
            return select(r < length, read(r, y), cast<uint32_t>(r));
        case 3:
            return read(clamp(r, 0, clamp(length, 1, bound) - 1), y);
        case 4:
            return read(r % clamp(length, 1, bound), y);
        case 5:
            r.where(r <= length && read(r, y) % 3 != 0);
            return read(r + x, y);
        case 6:
            r.where(r < length);
            return read(r, y) +
                   read(dice.pick<Expr>({0, bound / 2, r * 2, r - 2}), dice.chance(3) ? max(y - 1, 0) : Expr(y));
        default:
            r.where(r < length);
            return read(r, y);
        }
    }

    void define_output() {
        total(x, y) = cast<uint32_t>(x);
        for (int left = dice.chance(4) ? 2 : 1; left > 0; left--) {
            RDom r(0, bound);
            const Expr term = draw_term(r);
            total(x, y) = total(x, y) * 3 + term;
        }
        describe(total);
        result.output = Func("out");
        result.output(x, y) = total(x, y);
    }

    void describe(const Func &func) {
        for (const lowering::StageDefinition &stage : lowering::definitions_of(func.function())) {
            script.code << "// " << func.name() << "(" << stage.definition.args().front()
                        << ", ...) = " << stage.definition.values().front() << ", where "
                        << stage.definition.predicate() << "\n";
        }
    }

    void schedule_output() {
        const Named<Func> out{result.output, "out"};
        const Named<Func> lengths{counted, "counted"};
        is_per_thread = dice.chance(3);
        SCHEDULE(out, split, y, yo, yi, dice.pick<int>({1, 1, 2, 3}), guard);
        if (on_gpu) {
            SCHEDULE(out, gpu_blocks, yo);
            is_per_thread ? SCHEDULE(out, gpu_threads, yi) : SCHEDULE(out, gpu_threads, x);
        } else {
            SCHEDULE(out, parallel, yo);
        }
        is_per_row = is_per_thread || dice.chance(2);
        // A block's threads then meet at each step of the sum.
        if (on_gpu && !is_per_thread && dice.chance(3)) {
            const Named<Func> sums{total, "total"};
            SCHEDULE(sums, compute_at, result.output, is_per_row ? yi : yo);
            for (int update = 0; update < total.num_update_definitions(); update++) {
                const Named<Stage> stage{total.update(update), "total.update(" + std::to_string(update) + ")"};
                SCHEDULE(stage, reorder, x, y, total.rvars(update).front());
                dice.chance(2) ? SCHEDULE(stage, gpu_threads, x) : SCHEDULE(stage, gpu_threads, x, y);
            }
        }
        if (const int kind = dice.between(0, 3); kind == 0) {
            SCHEDULE(lengths, compute_at, result.output, yo);
        } else if (kind <= 2) {
            SCHEDULE(lengths, compute_root);
            on_gpu &&kind == 1 ? SCHEDULE(lengths, gpu_blocks, y) : void();
        }
    }

    void schedule_producer(size_t index) {
        const Named<Func> func{producers[index], Script::spell(producers[index])};
        if (index > 0 && !func.handle.has_update_definition() && dice.chance(6)) {
            has_own_loops = false;
            return;
        }
        if (index == 0 && producers.size() > 1 && has_own_loops && !on_gpu && dice.chance(2)) {
            SCHEDULE(func, compute_at, producers[1], x);
            dice.chance(2) ? SCHEDULE(func, store_at, result.output, is_per_row ? yi : yo) : void();
            return;
        }
        has_own_loops = !func.handle.has_update_definition();
        is_per_row = is_per_row && !dice.chance(6);
        SCHEDULE(func, compute_at, result.output, is_per_row ? yi : yo);
        const Memory memory = dice.pick<Memory>(
            {global, global, global, MemoryType::GlobalContiguous, MemoryType::GlobalInterleaved, Memory::Auto});
        SCHEDULE(func, store_in, stock && memory != Memory::Auto ? Memory::Heap : memory);
        if (func.handle.dimensions() == 2 && dice.chance(5)) {
            SCHEDULE(func, reorder_storage, y, x);
        }
        schedule_along_x({func.handle, func.code},
                         dice.pick<TailStrategy>({guard, TailStrategy::RoundUp, TailStrategy::ShiftInwards}));
        for (int update = 0; update < func.handle.num_update_definitions(); update++) {
            const Named<Stage> stage{producers[index].update(update),
                                     func.code + ".update(" + std::to_string(update) + ")"};
            SCHEDULE(stage, never_partition_all);
            if (Internal::equal(func.handle.update_args(update).front(), x)) {
                schedule_along_x(stage, guard);
            }
        }
    }

    void schedule_along_x(const Named<Stage> &stage, TailStrategy tail) {
        if (dice.chance(4)) {
            SCHEDULE(stage, split, x, x, zi, 4, tail);
            dice.chance(4) ? SCHEDULE(stage, unroll, zi) : SCHEDULE(stage, vectorize, zi);
        }
        if (on_gpu && !(is_per_thread && is_per_row) && !dice.chance(4)) {
            dice.chance(5) ? void() : SCHEDULE(stage, split, x, xo, x, 8, tail);
            SCHEDULE(stage, gpu_threads, x);
        }
    }

    Dice dice;
    const bool stock;
    const int columns = 3;
    const int rows = dice.between(5, 9);
    const int bound = dice.pick<int>({60, 200, 300});
    const bool on_gpu = !dice.chance(3);
    const ImageParam input = random_input(UInt(8), {64, rows + 1});
    Expr length, start, end;
    Func counted{"counted"}, total{"total"};
    std::vector<Func> producers;
    bool is_per_thread = false, is_per_row = false;
    bool has_own_loops = false;  // the Func just scheduled has one loop over x
    Script script;
    RandomPipeline result;
};

}  // namespace

RandomPipeline random_ragged_pipeline(unsigned seed, bool stock) {
    return DrawRagged(seed, stock).draw();
}

}  // namespace spillway::test
