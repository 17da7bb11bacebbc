#include "lowering/plan/plan.h"

#include <algorithm>

namespace spillway::lowering {
namespace {

/** Estimates how many times a block runs the statements in a context, over all of its threads. */
class ExecutionCounter {
public:
    explicit ExecutionCounter(Estimator &numbers) : estimator(numbers) {}

    double count(const Enclosure *at) {
        if (at == nullptr) {
            return 1;
        }
        if (const auto known = counts.find(at); known != counts.end()) {
            return known->second;
        }
        const double outer = count(at->outer.get());
        return counts[at] = outer * factor(*at);
    }

private:
    double factor(const Enclosure &at) {
        if (at.kind == Enclosure::Kind::Let || at.kind == Enclosure::Kind::Loop) {
            estimator.define(at.name, at.value);
        }
        if (at.kind == Enclosure::Kind::Loop && at.for_type != ForType::GPUBlock) {
            const double extent = trips(at.extent);
            if (is_gpu(at.for_type)) {
                thread_extents[at.name] = extent;
            }
            return extent;
        }
        // A stage with fewer threads than the block is under `thread < extent`.
        const LT *guard = at.kind == Enclosure::Kind::Guard ? at.value.as<LT>() : nullptr;
        const Variable *thread = guard != nullptr ? guard->a.as<Variable>() : nullptr;
        if (thread != nullptr && thread_extents.count(thread->name) != 0) {
            return std::min(1.0, trips(guard->b) / thread_extents[thread->name]);
        }
        return 1;
    }

    double trips(const Expr &extent) {
        constexpr int64_t guess = 16;
        return static_cast<double>(std::max<int64_t>(estimator.evaluate(extent).value_or(guess), 1));
    }

    Estimator &estimator;
    std::map<const Enclosure *, double> counts;
    std::map<std::string, double> thread_extents;
};

struct Heat {
    double accesses = 0;
    double bytes = 0;
    bool can_fit = true;

    std::pair<bool, double> rank() const {
        return {can_fit, accesses / bytes};
    }
};

}  // namespace

std::vector<std::string> rank_for_spilling(const std::vector<const Allocation *> &allocations, int64_t limit,
                                           Estimator &estimator) {
    ExecutionCounter counter(estimator);
    std::map<std::string, Heat> heat;
    std::vector<std::string> order;
    for (const Allocation *allocation : allocations) {
        if (heat.count(allocation->func) == 0) {
            order.push_back(allocation->func);
        }
        Heat &func = heat[allocation->func];
        for (const Access &access : allocation->accesses) {
            func.accesses += counter.count(access.index.context.get()) * access.index.value.type().lanes();
        }
        func.bytes += static_cast<double>(estimator.elements(allocation->size) * allocation->type.bytes());
        const auto elements = as_const_int(simplify(allocation->size.count));
        func.can_fit = func.can_fit && (!elements || *elements <= limit / allocation->type.bytes());
    }
    std::stable_sort(order.begin(), order.end(),
                     [&](const std::string &a, const std::string &b) { return heat[a].rank() < heat[b].rank(); });
    return order;
}

}  // namespace spillway::lowering
