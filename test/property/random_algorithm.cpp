#include "property/random_algorithm.h"

#include <sstream>

namespace spillway::test {
namespace {

class DrawAlgorithm : Vars {
public:
    explicit DrawAlgorithm(Dice &source) : dice(source) {}

    RandomAlgorithm draw() {
        reach.set(dice.between(0, 5));
        flag.set(dice.chance(2));
        result.flag = flag;
        result.sizes = {dice.between(24, 45), dice.between(12, 21)};
        result.reaches_far = dice.chance(12);
        result.ends_pointwise = !result.reaches_far && dice.chance(3);
        const ImageParam image = random_input(UInt(8), {32, 16});
        if (dice.chance(5)) {
            input = BoundaryConditions::repeat_edge(image);
        } else {
            input(x, y) = image(clamp(x, 0, 31), clamp(y, 0, 15));
        }
        for (int left = result.reaches_far ? 2 : dice.pick<int>({2, 2, 3, 3, 3, 4}); left > 0; left--) {
            define_func(left == 1);
        }
        notes << "// reach = " << reach.get() << ", flag = " << flag.get() << ", over " << result.sizes[0] << " x "
              << result.sizes[1] << "\n";
        result.description = notes.str();
        return result;
    }

private:
    Expr coordinate(const Var &var) {
        const int kind = dice.between(0, 19);
        const int offset = dice.between(-2, 2);
        if (kind < 2) {
            result.features.insert("loaded sizes");
            return var + (kind == 0 ? lengths(1) : clamp(lengths(clamp(y, 0, 7)), 0, 3));
        }
        return kind < 4    ? var + reach
               : kind == 4 ? var / 2 + offset
               : kind == 5 ? clamp(var + offset, 1, 19)
                           : var + offset;
    }

    static Expr read(const Func &source, const Expr &column, const Expr &row) {
        Expr total;
        for (int element = 0; element < source.outputs(); element++) {
            const Expr value =
                cast<uint32_t>(source.outputs() > 1 ? Expr(source(column, row)[element]) : source(column, row));
            total = total.defined() ? total * 3 + value : value;
        }
        return total;
    }

    Expr read_around(const Func &source) {
        const Expr column = coordinate(x);
        return read(source, x, y) * 5 + read(source, column, coordinate(y));
    }

    Func previous() const {
        return result.funcs.empty() ? input : result.funcs.back().func;
    }

    Expr stencil(bool is_output) {
        if (is_output && result.reaches_far) {
            const int far = dice.pick<int>({14, 16, 31});
            return read(previous(), x - far, y - far) * 5 + read(previous(), x + far, y + far);
        }
        Expr value = is_output && result.ends_pointwise ? read(previous(), x, y) * 7 : read_around(previous());
        if (result.funcs.size() > 1 && dice.chance(3)) {
            RandomFunc &earlier =
                result.funcs[static_cast<size_t>(dice.between(0, static_cast<int>(result.funcs.size()) - 2))];
            earlier.consumers++;
            value = value ^ read_around(earlier.func);
        }
        if (is_output && dice.chance(10)) {
            result.bypass = flag;
            value = select(flag, cast<uint32_t>(x), value);
        }
        return value;
    }

    Expr as_random_type(const Expr &value) {
        const Type type = dice.pick<Type>({UInt(8), UInt(16), UInt(32), UInt(32), Float(32), UInt(64)});
        // Halide folds uint8(uint32(f)) into uint8(f), which is undefined unless f is in a byte's range.
        return cast(type, type.is_float() ? value % 251 : value);
    }

    void define_func(bool is_output) {
        RandomFunc made{Func("stage_" + std::to_string(result.funcs.size())), {}, is_output ? 0 : 1};
        Func &func = made.func;
        const int kind = dice.between(0, result.ends_pointwise && !is_output ? 3 : 8);
        const bool starts_empty = kind == 0;
        const bool reduces = kind <= 1 && !result.reaches_far && !(is_output && result.ends_pointwise);
        const Expr value = starts_empty ? cast<uint32_t>(y) : stencil(is_output);
        if (kind == 2 && !is_output) {
            const Expr first = as_random_type(value);
            func(x, y) = Tuple(first, as_random_type(value >> 3));
        } else {
            func(x, y) = dice.chance(2) && kind <= 1 ? value
                         : kind <= 1                 ? cast(dice.pick<Type>({UInt(8), UInt(16)}), value)
                                                     : as_random_type(value);
        }
        made.steps.push_back({!starts_empty, std::nullopt});
        if (reduces) {
            RDom r(0, dice.chance(2) ? Expr(4) : reach + 1);
            if (dice.chance(4)) {
                result.features.insert("loaded sizes");
                r.where(r < lengths(clamp(y, 0, 7)));
            }
            func(x, y) += cast(func.type(), read(previous(), x + r, y));
            made.steps.push_back({true, r.x});
        } else if (starts_empty) {
            func(x, y) += cast(func.type(), stencil(is_output));
            made.steps.push_back({true, std::nullopt});
        }
        if (func.outputs() == 1 && dice.chance(kind <= 1 ? 2 : 6)) {
            result.features.insert("later stages");
            func(x, y) += cast(func.type(), 5);
            made.steps.push_back({false, std::nullopt});
        }
        describe(func);
        result.funcs.push_back(made);
    }

    void describe(const Func &func) {
        for (const Expr &value : func.function().values()) {
            notes << "// " << func.name() << "(x, y) = " << value << "\n";
        }
        for (const Internal::Definition &update : func.function().updates()) {
            notes << "// " << func.name() << "(x, y) = " << update.values().front() << ", where " << update.predicate();
            for (const Internal::ReductionVariable &r : update.schedule().rvars()) {
                notes << " and r < " << r.extent;
            }
            notes << "\n";
        }
    }

    Dice &dice;
    RandomAlgorithm result;
    Func input{"input"};
    Param<int> reach{"reach"};
    Param<bool> flag{"flag"};
    ImageParam lengths = random_input(Int(32), {8}, 5);
    std::ostringstream notes;
};

}  // namespace

RandomAlgorithm random_algorithm(Dice &dice) {
    return DrawAlgorithm(dice).draw();
}

}  // namespace spillway::test
