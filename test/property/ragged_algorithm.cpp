#include "property/ragged_algorithm.h"

#include <sstream>

#include "lowering/prepare/loop_nest.h"

namespace spillway::test {
namespace {

class DrawRaggedAlgorithm : Vars {
public:
    DrawRaggedAlgorithm(Dice &source, bool on_cpu) : dice(source), may_require(on_cpu) {}

    RaggedAlgorithm draw() {
        result.rows = dice.between(5, 9);
        result.totals_are_sums = dice.chance(2);
        result.checks_values = dice.chance(7);
        draw_inputs();
        draw_lengths();
        for (int left = dice.pick<int>({1, 1, 1, 2, 2, 3}); left > 0; left--) {
            define_producer(left == 1);
        }
        for (int left = dice.chance(5) ? note("several consumers", 2) : 1; left > 0; left--) {
            define_total();
        }
        define_output();
        result.description = notes.str();
        return result;
    }

private:
    template<typename T>
    T note(const char *feature, const T &value) {
        result.features.insert(feature);
        return value;
    }

    /** One time in `odds`, from 0 up to `choices`, and otherwise -1. Most of a pipeline has to be ordinary for any of
     * it to be shortened. */
    int oddity(int odds, int choices) {
        return dice.chance(odds) ? dice.between(0, choices - 1) : -1;
    }

    void draw_inputs() {
        std::vector<int> counts;
        std::vector<int> starts = {dice.between(0, 3)};
        for (int row = 0; row < 11; row++) {
            counts.push_back(dice.chance(6) ? dice.pick<int>({0, 0, 0, -3, bound, bound + 9})
                                            : dice.between(1, bound / 6));
            starts.push_back(dice.chance(12) ? note("ends that fall", dice.between(-9, bound))
                                             : starts.back() + counts.back());
        }
        for (int left = has_extremes ? note("extreme ends", 3) : 0; left > 0; left--) {
            for (std::vector<int> *ends : {&counts, &starts}) {
                const auto row = static_cast<size_t>(dice.between(0, result.rows - 1));
                ends->at(row) = dice.pick<int>({INT32_MAX, INT32_MAX, INT32_MAX - 1, -INT32_MAX + 1000, 1 << 30});
            }
        }
        if (has_extremes) {
            const auto row = static_cast<size_t>(dice.between(0, result.rows - 1));
            starts.at(row) = INT32_MAX;
            starts.at(row + 1) = -INT32_MAX + 1000;
        }
        const auto repeated = [](const std::vector<int> &values) {
            return [values](int at, int) { return values[static_cast<unsigned>(at) % values.size()]; };
        };
        const auto scrambled = [](int column, int row) { return ((column % 1009) * 37 + row * 101) & 127; };
        result.inputs = {
            {lengths, repeated(counts)}, {pointers, repeated(starts)}, {data, scrambled}, {table, scrambled}};
        stride.set(dice.pick<int>({1, 2, 2, 3, 0, -1}));
        flag.set(dice.chance(2));
        notes << "// bound " << bound << ", rows " << result.rows << ", stride " << stride.get() << ", flag "
              << flag.get() << "\n// lengths " << testing::PrintToString(counts) << "\n// pointers "
              << testing::PrintToString(starts) << "\n";
    }

    /** The algorithm itself must not overflow, so it does arithmetic only on an end that has been through this. */
    Expr tame(const Expr &end) const {
        return has_extremes ? clamp(end, -9, 2 * bound) : end;
    }

    Expr draw_length() {
        switch (oddity(3, 14)) {
        case 0:
            return clamp(lengths(y), 0, bound);
        case 1:
            return lengths(y / 2);
        case 2:
            return lengths(1);
        case 3:
            return cast<int>(cast<uint8_t>(lengths(y)));
        case 4:
            return tame(pointers(y + 1)) - tame(pointers(y));
        case 5:
            return min(lengths(y), lengths(y + 1));
        case 6:
            return lengths(8 - y);
        case 7:
            return lengths(y % 3);
        case 8:
            return select(flag, lengths(y), pointers(y));
        case 9:
            return tame(lengths(y)) / stride + y;
        case 10:
            return cast<int>(cast<float>(tame(lengths(y))) * 0.5F);
        case 11:
        case 12:
        case 13:
            return result.counted(y);
        default:
            return lengths(y);
        }
    }

    void draw_lengths() {
        result.counted(y) = tame(lengths(y)) + 1;
        length = draw_length();
    }

    Expr start() const {
        return clamp(pointers(y), 0, bound);
    }

    /** At least 1, so that something can be clamped to it. */
    Expr width() const {
        return clamp(length, 1, bound);
    }

    Expr read(const Expr &at, const Expr &row) const {
        if (result.producers.empty()) {
            return cast<uint32_t>(data(at, row));
        }
        const Func &source = result.producers.back();
        const FuncRef values = source.dimensions() == 1 ? source(at) : source(at, row);
        return source.outputs() > 1 ? cast<uint32_t>(values[0]) * 3 + values[1] : cast<uint32_t>(values);
    }

    Expr draw_source(bool has_rows, const Expr &row) {
        const RDom tap(-1, 3);
        switch (oddity(2, has_rows ? 12 : 7)) {
        case 0:
            return read(x - 1, row) + read(x + 2, row);
        case 1:
            return sum(read(x + tap, row));
        case 2:
            return read(x / 2, row);
        case 3:
            return read(x, row) ^ read(0, row);
        case 4:
            // Halide's own bounds would double an extreme end, and ask for more input than memory holds.
            return read((has_extremes ? x : 2 * x) + 1, row);
        case 5:
            return read(7 - x, row);
        case 6:
            return select(x % 3 == 0, read(x, row), read(x + stride, row));
        case 7:
            return read(clamp(tame(length) - 1 - x, 0, bound), row);
        case 8:
            return select(x < tame(length), read(x, row), 5);
        case 9:
            return select(x >= tame(pointers(y)) && x < tame(pointers(y + 1)), read(x, row), 5);
        case 10:
            return read(clamp(x, 0, width() - 1), row);
        case 11:
            return read(x, row) + read(x, row + 1);
        default:
            return read(x, row);
        }
    }

    void draw_update(Func &func) {
        const bool has_rows = func.dimensions() == 2;
        const auto at = [&](const Expr &place) { return has_rows ? func(place, y) : func(place); };
        const Expr one = cast(func.type(), 1);
        RDom each(1, bound - 1);
        const RDom vote(0, 9);
        if (const int limit = has_rows ? dice.between(0, 3) : 0; limit > 1) {
            each.where(limit == 2 ? each < tame(length) : each > tame(pointers(y)) && each < tame(pointers(y + 1)));
        }
        switch (dice.between(0, has_rows ? 8 : 7)) {
        case 0:
            at(x) += cast(func.type(), x);
            break;
        case 1:
        case 2:
            at(each) += at(note("scans", each - 1));
            break;
        case 3:
            at(vote * vote) += one;
            break;
        case 4:
            at(each) = cast(func.type(), each * 7);
            break;
        case 5:
            at(bound - 1 - each) += at(bound - each);
            break;
        case 6:
            at(clamp(cast<int>(read(each, has_rows ? Expr(y) : 2) % 128), 0, 127)) += one;
            break;
        case 7:
            at(each) = select(at(each / 2) % 2 == 0, at(each - 1), at(0) + one);
            break;
        default:
            func(x, vote % 3 + 1) += func(x, vote % 3);
            break;
        }
    }

    void define_producer(bool is_last) {
        Func func("stage_" + std::to_string(result.producers.size()));
        const bool has_rows = (!result.producers.empty() && result.producers.back().dimensions() == 2) ||
                              dice.between(1, 3) > (is_diagonal ? 2 : 1);
        const Expr row = has_rows ? Expr(y) : 2;
        const Expr value = draw_source(has_rows, row) * 3 + cast<uint32_t>(x + row);
        FuncRef point = has_rows ? func(x, y) : func(x);
        if (is_last && result.checks_values) {
            point = value % 128;
        } else if (dice.chance(8)) {
            point = Tuple(cast<uint8_t>(value), value >> 2);
        } else {
            point = cast(dice.pick<Type>({UInt(16), UInt(32), UInt(32), UInt(64)}), value);
            for (int left = dice.pick<int>({0, 0, 0, 0, 1, 1, 2}); left > 0; left--) {
                draw_update(func);
            }
        }
        describe(func);
        result.producers.push_back(func);
    }

    Expr draw_guard(const Expr &r) {
        const Expr n = dice.chance(8) ? draw_length() : length;
        switch (has_extremes && dice.chance(3) ? 16 : oddity(3, 17)) {
        case 0:
            return r <= n;
        case 1:
            return !(r >= n);
        case 2:
            return r + 2 < tame(n);
        case 3:
            return r / 2 < tame(n);
        case 4:
            return r * stride < tame(n);
        case 5:
            return note("negation", -r > -tame(n));
        case 6:
            return bound - r > tame(n);
        case 7:
            return r == n;
        case 8:
            return r < n || r == 5;
        case 9:
            return r < n && r % 2 == 0;
        case 10:
            return y < 4 && r < n;
        case 11:
            return r < n && flag;
        case 12:
            return r + x < tame(n);
        case 13:
            return r < n && data(r, y) % 3 != 0;
        case 14:
        case 15:
        case 16:
            return r >= pointers(y) && r < pointers(y + 1);
        default:
            return r < n;
        }
    }

    Expr draw_index(const Expr &r) {
        // Halide's own bounds do to an end what is done to the index, and would overflow.
        const int kind = oddity(3, 18);
        switch (has_extremes && (kind == 1 || kind == 3 || kind == 8) ? -1 : kind) {
        case 0:
            return r - 2;
        case 1:
            return r * 2;
        case 2:
            return note("division", r / 3);
        case 3:
            return note("parameters", r * stride);
        case 4:
            return note("division", r / stride);
        case 5:
            return -r;
        case 6:
            return note("reversal", bound - 1 - r);
        case 7:
            return clamp(tame(length) - 1 - r, 0, bound);
        case 8:
            return r + x;
        case 9:
            return r % width();
        case 10:
            return clamp(r, 0, width() - 1);
        case 11:
            return select(r % 2 == 0, r, r / 2);
        case 12:
            return note("division", r / clamp(lengths(y), 1, 3));
        case 13:
            return dice.pick<Expr>({0, bound / 2, y, width() - 1});
        case 14:
            return data(r, y) % width();
        case 15:
            return clamp(r, start(), max(start(), min(tame(pointers(y + 1)) - 1, bound)));
        case 16:
        case 17: {
            // This rounds, unless the two constants are allowed to cancel.
            const Expr nearest = (cast<float>(data(r, 0)) * 0.75F + 12582912.0F) - 12582912.0F;
            result.needs_strict_float = true;
            return note("StrictFloat", clamp(cast<int>(nearest), 0, width() - 1));
        }
        default:
            return r;
        }
    }

    Expr draw_row() {
        return dice.chance(10) ? dice.pick<Expr>({max(y - 1, 0), y + 1, y / 2, 2, x}) : Expr(y);
    }

    Expr draw_use(const Expr &value, bool may_check) {
        if (result.checks_values && may_check) {
            result.has_require = result.has_require || (dice.chance(3) && may_require);
            return result.has_require
                       ? require(value < 128, value)
                       : cast<uint32_t>(table(note("promises", unsafe_promise_clamped(cast<int>(value), 0, 127))));
        }
        return dice.chance(8) ? cast<uint32_t>(table(cast<int>(result.checks_values ? value : value % 128))) : value;
    }

    Expr draw_term(RDom &r) {
        const Expr dropped = cast<uint32_t>(r);
        switch (result.checks_values && dice.chance(2) ? 2 : oddity(2, 8)) {
        case 0:
        case 1:
            r.where(r < clamp(pointers(y + 1), 0, bound) - start());
            return draw_use(read(start() + r, y), true);
        case 2:
            // Under any other condition Halide may leave out elements too, and a check would see them.
            return note("selects", select(r < lengths(y), draw_use(read(r, y), true), dropped));
        case 3:
        case 4: {
            const Expr condition = draw_guard(r);
            const Expr index = draw_index(r);
            const Expr chosen = draw_use(read(index, draw_row()), false);
            return dice.chance(3) ? select(!condition, dropped, chosen) : select(condition, chosen, dropped);
        }
        case 5:
            r.where(draw_guard(r));
            r.where(read(draw_index(r), y) % 3 != 0);
            result.branches_on_rows = result.producers.back().dimensions() == 2;
            return read(r, y);
        case 6:
            r.where(r >= 0 && r < length);
            return read(unsafe_promise_clamped(r, 0, width() - 1), y);
        case 7:
            return read(draw_index(r), y);
        default:
            break;
        }
        r.where(draw_guard(r));
        Expr term = cast<uint32_t>(x);
        for (int left = dice.chance(3) ? 2 : 1; left > 0; left--) {
            const Expr index = draw_index(r);
            term += draw_use(read(index, draw_row()), true);
        }
        return term;
    }

    void define_total() {
        Func total("total_" + std::to_string(result.totals.size()));
        total(x, y) = cast<uint32_t>(x);
        for (int left = dice.chance(5) ? 2 : 1; left > 0; left--) {
            // Halide moves a loop's start next to the length, where it could overflow.
            const int first = has_extremes ? 0 : dice.pick<int>({0, 0, 0, 2, -3});
            RDom r(first, bound - 4);
            const Expr term = draw_term(r) * cast<uint32_t>(x + 1);
            total(x, y) = result.totals_are_sums ? total(x, y) + term : total(x, y) * 3 + term;
        }
        if (dice.chance(is_diagonal ? 2 : 20)) {
            const RDom column(1, 4);
            total(column, y) += total(column - 1, y);
        }
        describe(total);
        result.totals.push_back(total);
    }

    void define_output() {
        Expr value = result.totals.front()(is_diagonal ? note("diagonals", y) : x, y);
        if (result.totals.size() > 1) {
            const Expr other = result.totals.back()(x, draw_row());
            value += dice.chance(3) ? select(dice.pick<Expr>({flag, y < 3}), other, 1) : other;
        }
        if (dice.chance(8)) {
            const Expr index = dice.pick<Expr>({0, x, width() - 1});
            value = value ^ read(index, draw_row());
        }
        result.output(x, y) = value;
        describe(result.output);
    }

    void describe(const Func &func) {
        for (const lowering::StageDefinition &stage : lowering::definitions_of(func.function())) {
            const Internal::Definition &definition = stage.definition;
            notes << "// " << func.name() << "(" << definition.args().front() << (func.dimensions() > 1 ? ", " : "");
            (func.dimensions() > 1 ? notes << definition.args().back() : notes)
                << ") = " << definition.values().front();
            for (const Internal::ReductionVariable &r : definition.schedule().rvars()) {
                notes << ", for " << r.extent << " from " << r.min << " where " << definition.predicate();
            }
            notes << "\n";
        }
    }

    Dice &dice;
    const bool may_require;  // Halide has none in kernels
    RaggedAlgorithm result;
    const int bound = dice.pick<int>({60, 200, 300});
    const bool has_extremes = dice.chance(6);
    const bool is_diagonal = dice.chance(8);
    const ImageParam lengths{Int(32), 1, "lengths"}, pointers{Int(32), 1, "pointers"};
    const ImageParam data{Int(32), 2, "data"}, table{Int(32), 1, "table"};
    Param<int> stride{"stride"};
    Param<bool> flag{"flag"};
    Expr length;
    std::ostringstream notes;
};

}  // namespace

RaggedAlgorithm random_ragged_algorithm(Dice &dice, bool on_cpu) {
    return DrawRaggedAlgorithm(dice, on_cpu).draw();
}

}  // namespace spillway::test
