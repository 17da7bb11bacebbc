#include "explain/steps.h"

#include "lowering/ragged/lengths.h"
#include "lowering/ragged/markers.h"
#include "lowering/size/estimates.h"

namespace spillway::explaining {
namespace {

using namespace lowering;

class FindPeak : public ContextMutator {
public:
    FindPeak(const Marks &all, int64_t threads) : marks(all), host_threads(threads) {}

    Peak peak;
    bool is_known = true;

private:
    using ContextMutator::visit;

    Stmt visit(const For *op) override {
        if (op->for_type == ForType::GPUBlock || op->for_type == ForType::Parallel) {
            int64_t &during = peak.during[stage_of(op->name)];
            during = std::max(during, held);
        }
        return is_gpu(op->for_type) ? op : ContextMutator::visit(op);
    }

    Stmt visit(const Allocate *op) override {
        const int64_t bytes = bytes_of(op);
        live[op->name] = bytes;
        held += bytes;
        peak.bytes = std::max(peak.bytes, held);
        mutate(op->body);
        drop(op->name);
        return op;
    }

    Stmt visit(const Free *op) override {
        drop(op->name);
        return op;
    }

    void drop(const std::string &name) {
        held -= live[name];
        live.erase(name);
    }

    static bool is_on_stack(const Allocate *op) {
        const int64_t fixed = int64_t{op->constant_allocation_size()} * op->type.bytes();
        return is_private(op->memory_type) || op->extents.empty() ||
               (op->memory_type == Halide::MemoryType::Auto && fixed > 0 && can_allocation_fit_on_stack(fixed) &&
                !is_const_zero(op->condition));
    }

    int64_t bytes_of(const Allocate *op) {
        Estimator numbers(context, Estimator::Fallback::CurrentValues);
        int64_t tasks = 0;
        for (const Enclosure *at = context.get(); at != nullptr; at = at->outer.get()) {
            if (at->kind == Enclosure::Kind::Loop && at->for_type == ForType::Parallel) {
                const int64_t extent = numbers.evaluate(at->extent).value_or(host_threads);
                tasks = std::min(std::max<int64_t>(tasks, 1) * extent, host_threads);
            }
        }
        if (is_on_stack(op) || (tasks > 0 && find_mark(marks, op) != nullptr) || !numbers.may_reach(context)) {
            return 0;
        }
        Expr bytes = int64(op->type.bytes() * std::max<int64_t>(tasks, 1));
        for (const Expr &extent : op->extents) {
            bytes *= int64(max(extent, 0));
        }
        return std::max(at_end_of_loops(bytes, false), at_end_of_loops(bytes, true));
    }

    /** A size that varies along a loop nearly always rises or falls throughout. */
    int64_t at_end_of_loops(const Expr &bytes, bool is_last) {
        Estimator numbers(context, Estimator::Fallback::CurrentValues);
        for (const Enclosure *at = context.get(); at != nullptr && is_last; at = at->outer.get()) {
            if (at->kind == Enclosure::Kind::Loop) {
                numbers.redefine(at->name, at->value + at->extent - 1);
            }
        }
        const std::optional<int64_t> value = numbers.evaluate(bytes);
        if (!value) {
            is_known = false;
            peak.missing.insert(numbers.missing().begin(), numbers.missing().end());
        }
        return value.value_or(0);
    }

    const Marks &marks;
    const int64_t host_threads;
    std::map<std::string, int64_t> live;
    int64_t held = 0;
};

}  // namespace

Peak peak_of(const Stmt &pipeline, const Marks &marks, int64_t host_threads) {
    FindPeak finder(marks, host_threads);
    finder.mutate(resolve_other_lengths(name_unknowns(reveal_sizes(pipeline)), marks));
    finder.peak.bytes = finder.is_known ? finder.peak.bytes : MemoryPlan::unknown;
    return finder.peak;
}

}  // namespace spillway::explaining
