#ifndef SPILLWAY_TEST_RAGGED_ROWS_H
#define SPILLWAY_TEST_RAGGED_ROWS_H

#include "support/halide_test.h"

namespace spillway::test::ragged_rows {

enum class Owner { Block, Thread, Task };

constexpr int rows = 64;
constexpr int bound = 65536;
constexpr int longest = 100;

/** Rows of 0 to `longest` elements, as lengths and as CSR's pointers. */
class Rows : public OnGpu {
protected:
    Rows() {
        set_lengths([](int row) { return row % 7 == 3 ? 0 : 1 + row * 37 % longest; });
    }

    void set_lengths(const std::function<int(int)> &length_of) {
        Buffer<int> all(rows);
        Buffer<int> starts(rows + 1);
        starts(0) = 0;
        for (int row = 0; row < rows; row++) {
            all(row) = length_of(row);
            starts(row + 1) = starts(row) + std::clamp(all(row), 0, bound);
        }
        lengths.set(all);
        pointers.set(starts);
    }

    /** `out` sums `term` over the `r` for which `condition` holds. */
    void sum_where(const Expr &condition, const Expr &term) {
        r.where(condition);
        Func total("total");
        total(x, y) += term * (x + 1);
        out(x, y) = total(x, y);
    }

    void schedule(Owner owner, const std::vector<Func> &ragged, Halide::MemoryType memory = global) {
        expected = reference(out, {2, rows});
        out.bound(x, 0, 2);
        owner == Owner::Block    ? out.gpu_blocks(y).gpu_threads(x)
        : owner == Owner::Thread ? out.gpu_tile(y, yo, yi, threads, guard)
                                 : out.parallel(y);
        for (Func func : ragged) {
            func.compute_at(out, owner == Owner::Thread ? yi : y).store_in(memory);
            if (owner == Owner::Block) {
                func.split(x, xo, xi, 32, guard).gpu_threads(xi);
            }
        }
    }

    static constexpr int threads = 8;
    ImageParam lengths{Int(32), 1, "lengths"};
    ImageParam pointers{Int(32), 1, "pointers"};
    const Expr length = clamp(lengths(y), 0, bound);
    const Expr start = clamp(pointers(y), 0, bound);
    const Expr end = clamp(pointers(y + 1), 0, bound);
    RDom r{0, bound, "r"};
    Func f{"f"}, g{"g"}, out{"out"};
    Buffer<> expected;
};

MATCHER_P(HoldsInts, ints, "is from 1 to 1.25 times the bytes of " + testing::PrintToString(ints) + " ints") {
    return arg >= int64_t{ints} * 4 && arg <= int64_t{ints} * 5;
}

}  // namespace spillway::test::ragged_rows

#endif
