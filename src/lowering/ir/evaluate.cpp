#include "lowering/ir/analyses.h"

#include <algorithm>

namespace spillway::lowering {
namespace {

class Evaluator {
public:
    explicit Evaluator(const std::map<std::string, int64_t> &values) : point(values) {}

    std::optional<int64_t> operator()(const Expr &e) {
        is_known = true;
        const int64_t result = of(e);
        return is_known ? std::optional(result) : std::nullopt;
    }

private:
    template<typename Op, typename Apply>
    int64_t both(const Expr &e, Apply apply) {
        return apply(of(e.as<Op>()->a), of(e.as<Op>()->b));
    }

    int64_t unknown() {
        is_known = false;
        return 1;
    }

    int64_t of_call(const Call *op) {
        if (op->is_intrinsic(Call::bitwise_and)) {
            return of(op->args[0]) & of(op->args[1]);
        }
        const bool is_left = op->is_intrinsic(Call::shift_left);
        const int64_t bits = is_left || op->is_intrinsic(Call::shift_right) ? of(op->args[1]) : -1;
        if (bits < 0 || bits > 30) {
            return unknown();
        }
        return is_left ? of(op->args[0]) * (1 << bits) : div_imp(of(op->args[0]), int64_t{1} << bits);
    }

    int64_t of(const Expr &e) {
        if (!e.type().is_bool() && e.type().bits() < 32 && !is_const(e)) {
            return unknown();  // it may wrap
        }
        switch (e.node_type()) {
        case IRNodeType::IntImm:
            return *as_const_int(e);
        case IRNodeType::UIntImm:
            return static_cast<int64_t>(*as_const_uint(e));
        case IRNodeType::Variable:
            return point.count(e.as<Variable>()->name) != 0 ? point.at(e.as<Variable>()->name) : unknown();
        case IRNodeType::Add:
            return both<Add>(e, std::plus<>());
        case IRNodeType::Sub:
            return both<Sub>(e, std::minus<>());
        case IRNodeType::Mul:
            return both<Mul>(e, std::multiplies<>());
        case IRNodeType::Div:
            return both<Div>(e, div_imp<int64_t>);
        case IRNodeType::Mod:
            return both<Mod>(e, mod_imp<int64_t>);
        case IRNodeType::Min:
            return both<Min>(e, [](int64_t a, int64_t b) { return std::min(a, b); });
        case IRNodeType::Max:
            return both<Max>(e, [](int64_t a, int64_t b) { return std::max(a, b); });
        case IRNodeType::LT:
            return both<LT>(e, std::less<>());
        case IRNodeType::LE:
            return both<LE>(e, std::less_equal<>());
        case IRNodeType::EQ:
            return both<EQ>(e, std::equal_to<>());
        case IRNodeType::Call:
            return of_call(e.as<Call>());
        default:
            return unknown();
        }
    }

    const std::map<std::string, int64_t> &point;
    bool is_known = true;
};

}  // namespace

std::optional<int64_t> evaluate_at(const Expr &e, const std::map<std::string, int64_t> &values) {
    return Evaluator(values)(e);
}

}  // namespace spillway::lowering
