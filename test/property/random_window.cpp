// Funcs that are stored outside the loop that they are computed in, so that Halide may slide them.

#include "property/dice.h"
#include "property/random_pipeline.h"
#include "property/script.h"

namespace spillway::test {
namespace {

class DrawWindow : Vars {
public:
    DrawWindow(unsigned seed, bool stock_only) : dice(seed), stock(stock_only) {}

    RandomPipeline draw() {
        reach.set(dice.between(0, 3));
        for (int left = dice.pick<int>({2, 3, 3, 4}); left > 0; left--) {
            define_func();
        }
        result.output = funcs.back();
        const std::vector<int> sizes = {dice.between(17, 30), dice.between(9, 14)};
        script.code << "// reach = " << reach.get() << ", over " << sizes[0] << " x " << sizes[1] << "\n";
        result.expected = reference(result.output, sizes);
        schedule_output();
        for (size_t index = funcs.size() - 1; index-- > 0;) {
            schedule_producer(funcs[index]);
        }
        result.target = cpu().with_feature(Target::NoBoundsQuery);
        result.code = script.code.str();
        return result;
    }

private:
    Expr coordinate(const Var &var) {
        const int offset = dice.between(-2, 2);
        switch (dice.between(0, is_plain ? 9 : 15)) {
        case 0:
            return var + reach;
        case 1:
            return var;
        case 10:
            return var / 2 + offset;
        case 11:
            return 2 * var + offset;
        case 12:
            return offset - var;
        case 13:
            return offset;
        case 14:
        case 15:
            return clamp(var + offset, 1, 11);
        default:
            return var + offset;
        }
    }

    Expr read(const Func &source) {
        const Expr column = coordinate(x);
        const Expr value = source(column, coordinate(y));
        return dice.chance(6) ? select(dice.pick<Expr>({x < 5, x >= 7, y < 4, y >= 3}), value, 1) : value;
    }

    void define_func() {
        Func func("stage_" + std::to_string(funcs.size()));
        Expr value = cast<uint32_t>(x * 7 + y * 1000 + 1);
        if (!funcs.empty()) {
            value = (dice.chance(2) ? read(funcs.back()) : funcs.back()(x, y)) * 5;
            value += read(funcs.back());
        }
        if (funcs.size() > 1 && dice.chance(3)) {
            value = value ^ read(funcs.end()[-2]);
        }
        func(x, y) = value;
        script.code << "// " << func.name() << "(x, y) = " << value << "\n";
        if (dice.chance(5)) {
            func(x, y) += cast<uint32_t>(5);
            script.code << "// " << func.name() << "(x, y) += 5\n";
        }
        funcs.push_back(func);
    }

    void schedule_output() {
        Func &out = funcs.back();
        const int columns = dice.pick<int>({1, 2, 3, 8});
        const int rows = dice.pick<int>({1, 2, 4});
        const bool is_parallel = dice.chance(2);
        for (int step = 0; step <= out.num_update_definitions(); step++) {
            const Named<Stage> stage =
                step == 0 ? Named<Stage>{out, "out"} : Named<Stage>{out.update(), "out.update()"};
            const TailStrategy tail =
                out.has_update_definition() || dice.chance(2) ? guard : TailStrategy::ShiftInwards;
            SCHEDULE(stage, tile, x, y, xo, yo, xi, yi, columns, rows, tail);
            is_parallel ? SCHEDULE(stage, parallel, yo) : void();
        }
        levels = {Var::outermost(), yo, xo, yi, xi};
        outermost = is_parallel ? 1 : 0;
        level = dice.between(2, 4);
    }

    void schedule_producer(const Func &handle) {
        const Named<Func> func{handle, Script::spell(handle)};
        level = dice.chance(4) ? dice.between(outermost, level) : level;
        SCHEDULE(func, compute_at, result.output, levels.at(static_cast<size_t>(level)));
        if (level > outermost && !dice.chance(4)) {
            stored =
                !dice.chance(3) && stored < level ? std::max(stored, outermost) : dice.between(outermost, level - 1);
            SCHEDULE(func, store_at, result.output, levels.at(static_cast<size_t>(stored)));
        }
        if (dice.chance(2) && !stock) {
            SCHEDULE(func, store_in, global);
        }
        if (dice.chance(2)) {
            const Var &var = dice.chance(3) ? y : x;
            SCHEDULE(func, split, var, var, zi, 4,
                     dice.pick<TailStrategy>({guard, TailStrategy::RoundUp, TailStrategy::ShiftInwards}));
        }
    }

    Dice dice;
    const bool stock;
    const bool is_plain = dice.chance(2);
    Param<int> reach{"reach"};
    std::vector<Func> funcs;
    std::vector<Var> levels;  // outermost first
    int outermost = 0, level = 0, stored = 0;
    Script script;
    RandomPipeline result;
};

}  // namespace

RandomPipeline random_window(unsigned seed, bool stock) {
    return DrawWindow(seed, stock).draw();
}

}  // namespace spillway::test
