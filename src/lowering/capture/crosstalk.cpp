#include "lowering/capture/crosstalk.h"

#include <algorithm>

namespace spillway::lowering {
namespace {

/** Beyond this many steps the Func is taken to be shared, which is always safe. */
constexpr int64_t most_steps = 1 << 22;

struct Linear {
    int64_t constant = 0;
    std::map<std::string, int64_t> factors;

    /** False if `e` is not linear. */
    bool add(const Expr &e, int64_t scale) {
        if (const auto value = as_const_int(e)) {
            constant += *value * scale;
            return true;
        }
        if (const auto *op = e.as<Variable>()) {
            factors[op->name] += scale;
            return true;
        }
        if (const auto *op = e.as<Add>()) {
            return add(op->a, scale) && add(op->b, scale);
        }
        if (const auto *op = e.as<Sub>()) {
            return add(op->a, scale) && add(op->b, -scale);
        }
        const auto *op = e.as<Mul>();
        return op != nullptr && as_const_int(op->b) && add(op->a, scale * *as_const_int(op->b));
    }

    int64_t at(const std::map<std::string, int64_t> &point) const {
        int64_t value = constant;
        for (const auto &[name, factor] : factors) {
            value += factor * point.at(name);
        }
        return value;
    }
};

/** Which thread touches each element. */
class Owners {
public:
    explicit Owners(const Kernel &whole) : kernel(whole) {}

    /** False if some element may be another thread's. */
    bool claim(const Probe &access) {
        for (int lane = 0; lane < access.value.type().lanes(); lane++) {
            if (!describe(access, lane) || !sweep(0)) {
                return false;
            }
        }
        return true;
    }

private:
    struct Range {
        std::string name;
        int64_t min, extent;
    };

    static Expr in_full(const Expr &e, const Context &context) {
        return simplify(substitute_in_all_lets(with_lets(e, context)));
    }

    bool describe(const Probe &access, int lane) {
        const Expr whole = in_full(access.value, access.context);
        index = {};
        ranges.clear();
        limits.clear();
        if (!index.add(whole.type().is_vector() ? simplify(extract_lane(whole, lane)) : whole, 1)) {
            return false;
        }
        for (const Enclosure *at = access.context.get(); at != nullptr; at = at->outer.get()) {
            const bool is_thread = is_gpu(at->for_type) && at->for_type != ForType::GPUBlock;
            if (at->kind == Enclosure::Kind::Loop && (is_thread || index.factors.count(at->name) != 0)) {
                const auto min = as_const_int(at->value);
                const Expr extent = find_constant_bound(in_full(at->extent, at->outer), Direction::Upper);
                if (!min || !extent.defined() || at->for_type == ForType::GPUBlock) {
                    return false;
                }
                ranges.push_back({at->name, *min, *as_const_int(extent)});
            }
        }
        for (const Enclosure *at = access.context.get(); at != nullptr; at = at->outer.get()) {
            if (at->kind == Enclosure::Kind::Guard) {
                add_limit(in_full(at->value, at->outer));
            }
        }
        return is_swept(index);
    }

    /** Leaving a condition out only claims more. */
    void add_limit(const Expr &condition) {
        std::vector<Expr> terms;
        split_into_ands(condition, terms);
        for (const Expr &term : terms) {
            const LT *less = term.as<LT>();
            const LE *at_most = term.as<LE>();
            Linear excess;
            if (((less != nullptr && excess.add(less->a - less->b + 1, 1)) ||
                 (at_most != nullptr && excess.add(at_most->a - at_most->b, 1))) &&
                is_swept(excess)) {
                limits.push_back(excess);
            }
        }
    }

    bool is_swept(const Linear &value) const {
        return std::all_of(value.factors.begin(), value.factors.end(), [&](const auto &factor) {
            return std::any_of(ranges.begin(), ranges.end(),
                               [&](const Range &range) { return range.name == factor.first; });
        });
    }

    bool sweep(size_t depth) {
        if (depth < ranges.size()) {
            const Range &range = ranges[depth];
            for (int64_t i = 0; i < range.extent; i++) {
                point[range.name] = range.min + i;
                if (++steps > most_steps || !sweep(depth + 1)) {
                    return false;
                }
            }
            return true;
        }
        if (std::any_of(limits.begin(), limits.end(), [&](const Linear &excess) { return excess.at(point) > 0; })) {
            return true;
        }
        int64_t thread = 0;
        for (const GridLoop &loop : kernel.threads) {
            thread = thread * (int64_t{1} << 20) + point.at(loop.name);
        }
        return owners.try_emplace(index.at(point), thread).first->second == thread;
    }

    const Kernel &kernel;
    std::map<int64_t, int64_t> owners;
    int64_t steps = 0;

    // The access being swept.
    Linear index;
    std::vector<Range> ranges;
    std::vector<Linear> limits;  // each is at most 0 where the access happens
    std::map<std::string, int64_t> point;
};

}  // namespace

bool may_have_crosstalk(const Allocation &allocation, const Kernel &kernel) {
    Owners owners(kernel);
    return !is_const_one(kernel.thread_count()) &&
           !std::all_of(allocation.accesses.begin(), allocation.accesses.end(),
                        [&](const Access &access) { return owners.claim(access.index); });
}

}  // namespace spillway::lowering
