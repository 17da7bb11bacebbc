#include "lowering/capture/crosstalk.h"

#include <algorithm>
#include <optional>

namespace spillway::lowering {
namespace {

/** Beyond this many steps the Func is taken to be shared, which is always safe. */
constexpr int64_t most_steps = 1 << 18;

using Point = std::map<std::string, int64_t>;

/** Integer arithmetic at one iteration, far faster than the simplifier does it. */
class Evaluator {
public:
    explicit Evaluator(const Point &values) : point(values) {}

    /** Empty if `e` needs another variable, or an operation that is not here. */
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
        case IRNodeType::Call:
            return of_call(e.as<Call>());
        default:
            return unknown();
        }
    }

    const Point &point;
    bool is_known = true;
};

/** Which thread touches each element. */
class Owners {
public:
    explicit Owners(const Kernel &whole) : kernel(whole) {}

    /** False if some element may be another thread's. */
    bool claim(const Probe &access) {
        return describe(access) && sweep(0);
    }

private:
    struct Range {
        std::string name;
        int64_t min, extent;
    };

    static Expr in_full(const Expr &e, const Context &context) {
        return simplify(substitute_in_all_lets(with_lets(e, context)));
    }

    bool describe(const Probe &access) {
        const Expr whole = in_full(access.value, access.context);
        indices.clear();
        ranges.clear();
        guards.clear();
        point.clear();
        for (int lane = 0; lane < whole.type().lanes(); lane++) {
            indices.push_back(whole.type().is_vector() ? substitute_in_all_lets(extract_lane(whole, lane)) : whole);
        }
        for (const Enclosure *at = access.context.get(); at != nullptr; at = at->outer.get()) {
            if (at->kind == Enclosure::Kind::Guard) {
                std::vector<Expr> terms;
                split_into_ands(in_full(at->value, at->outer), terms);
                guards.insert(guards.end(), terms.begin(), terms.end());
            }
            const bool is_thread = is_gpu(at->for_type) && at->for_type != ForType::GPUBlock;
            if (at->kind == Enclosure::Kind::Loop && (is_thread || expr_uses_var(whole, at->name))) {
                const auto min = as_const_int(at->value);
                const Expr extent = find_constant_bound(in_full(at->extent, at->outer), Direction::Upper);
                if (!min || !extent.defined() || at->for_type == ForType::GPUBlock) {
                    return false;
                }
                ranges.push_back({at->name, *min, *as_const_int(extent)});
            }
        }
        return true;
    }

    bool sweep(size_t depth) {
        if (depth == ranges.size()) {
            return claim_at_point();
        }
        const Range &range = ranges[depth];
        for (int64_t i = 0; i < range.extent; i++) {
            point[range.name] = range.min + i;
            if (++steps > most_steps || !sweep(depth + 1)) {
                return false;
            }
        }
        return true;
    }

    bool claim_at_point() {
        Evaluator evaluate(point);
        // Taking an unknown condition to hold only claims more.
        if (std::any_of(guards.begin(), guards.end(), [&](const Expr &guard) { return evaluate(guard) == 0; })) {
            return true;
        }
        int64_t thread = 0;
        for (const GridLoop &loop : kernel.threads) {
            thread = thread * most_steps + point.at(loop.name);
        }
        return std::all_of(indices.begin(), indices.end(), [&](const Expr &index) {
            const std::optional<int64_t> element = evaluate(index);
            return element && owners.try_emplace(*element, thread).first->second == thread;
        });
    }

    const Kernel &kernel;
    std::map<int64_t, int64_t> owners;
    int64_t steps = 0;

    // The access being swept.
    std::vector<Expr> indices, guards;
    std::vector<Range> ranges;
    Point point;
};

}  // namespace

bool may_have_crosstalk(const Allocation &allocation, const Kernel &kernel) {
    Owners owners(kernel);
    return !is_const_one(kernel.thread_count()) &&
           !std::all_of(allocation.accesses.begin(), allocation.accesses.end(),
                        [&](const Access &access) { return owners.claim(access.index); });
}

}  // namespace spillway::lowering
