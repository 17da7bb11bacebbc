#include "cpu/tuning.h"

namespace spillway::sparse::stages {
namespace {

namespace ir = Halide::Internal;

constexpr const char *transposition_name = "spillway_transpose_fours";

/** The same choice within each four lanes. From 4, it is of `b`. */
Expr shuffle_fours(const Expr &a, const Expr &b, const std::array<int, 4> &choice) {
    const int lanes = a.type().lanes();
    std::vector<int> indices;
    for (int first = 0; first < lanes; first += 4) {
        for (const int each : choice) {
            indices.push_back(first + each % 4 + each / 4 * lanes);
        }
    }
    return ir::Shuffle::make({a, b}, indices);
}

/** Rows share the first step, and LLVM computes it once. */
Expr transposed_row(const std::vector<Expr> &vectors, int row) {
    const int half = row / 2 * 2;
    const int pair = row % 2 * 2;
    const std::array interleave = {half, half + 4, half + 1, half + 5};
    return shuffle_fours(shuffle_fours(vectors[0], vectors[1], interleave),
                         shuffle_fours(vectors[2], vectors[3], interleave), {pair, pair + 1, pair + 4, pair + 5});
}

/** Halide's only prefetch is x86's non-temporal one, whose line may be gone before it is used. */
Expr prefetch_to_stay(const ir::Call *prefetch) {
    const Expr address = Halide::reinterpret<uint64_t>(prefetch->args[0]) +
                         Halide::cast<uint64_t>(prefetch->args[1]) * prefetch->type.bytes();
    constexpr int to_read = 0;
    constexpr int every_cache = 3;
    constexpr int of_data = 1;
    const Expr call = ir::Call::make(Halide::Int(32), "llvm.prefetch.p0",
                                     {Halide::reinterpret(Halide::Handle(), address), to_read, every_cache, of_data},
                                     ir::Call::Extern);
    return ir::Let::make(ir::unique_name('t'), call, ir::make_zero(prefetch->type));
}

class LowerCalls : public ir::IRMutator {
public:
    explicit LowerCalls(bool is_for_x86) : is_x86(is_for_x86) {}

private:
    using IRMutator::visit;

    Expr visit(const ir::Call *op) override {
        if (is_x86 && op->is_intrinsic(ir::Call::prefetch)) {
            return prefetch_to_stay(op);
        }
        if (op->name != transposition_name) {
            return IRMutator::visit(op);
        }
        const std::optional<int64_t> row = ir::as_const_int(op->args.back());
        if (!row || op->type.lanes() % 4 != 0) {
            throw Error("a transposition must be vectorized, and its rows unrolled");
        }
        return transposed_row(mutate(op->args), static_cast<int>(*row));
    }

    bool is_x86;
};

class PickInstructions : public ir::IRMutator {
public:
    PickInstructions(bool is_for_x86, bool should_pin) : is_x86(is_for_x86), pins(should_pin) {}

    using IRMutator::mutate;
    ir::Stmt mutate(const ir::Stmt &lowered) override {
        const ir::Stmt called = LowerCalls(is_x86).mutate(lowered);
        return is_x86 ? share_addresses(called, pins) : called;
    }

private:
    bool is_x86;
    bool pins;
};

}  // namespace

void tune(Halide::Pipeline &pipeline, const Halide::Target &target, bool pins) {
    pipeline.add_custom_lowering_pass(
        new PickInstructions(target.arch == Halide::Target::X86 && target.bits == 64, pins));
}

Expr transpose_fours(const std::array<Expr, 4> &vectors, const Expr &row) {
    return ir::Call::make(vectors[0].type(), transposition_name, {vectors[0], vectors[1], vectors[2], vectors[3], row},
                          ir::Call::PureExtern);
}

}  // namespace spillway::sparse::stages
