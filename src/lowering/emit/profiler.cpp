#include "lowering/emit/emit.h"

#include "lowering/capture/launches.h"

namespace spillway::lowering {
namespace {

class Unprofile : public IRMutator {
public:
    Unprofile(const Marks &all, std::set<int64_t> pooled) : marks(all), ids(std::move(pooled)) {}

private:
    using IRMutator::visit;

    Stmt visit(const For *op) override {
        const ScopedValue<bool> scoped(in_pooled_loop, in_pooled_loop || is_pooled_loop(marks, op));
        return is_on_host(op) ? IRMutator::visit(op) : op;
    }

    Expr visit(const Call *op) override {
        const bool counts_heap =
            op->name == "halide_profiler_memory_allocate" || op->name == "halide_profiler_memory_free";
        return counts_heap && in_pooled_loop && ids.count(*as_const_int(op->args[1])) != 0 ? make_zero(op->type)
                                                                                           : IRMutator::visit(op);
    }

    /** Halide works out each Func's stack when it compiles. */
    Stmt visit(const Store *op) override {
        const bool counts_stack =
            starts_with(op->name, "profiler_func_stack_peak_buf") && ids.count(*as_const_int(op->index)) != 0;
        return counts_stack ? store_scalar(op->name, make_zero(op->value.type()), op->index) : op;
    }

    const Marks &marks;
    const std::set<int64_t> ids;
    bool in_pooled_loop = false;
};

}  // namespace

Stmt unprofile_pooled_funcs(const Stmt &pipeline, const Marks &marks) {
    std::map<std::string, int64_t> ids;
    for_each_node<Store>(pipeline, [&](const Store *op) {
        if (const auto *func = op->value.as<StringImm>();
            func != nullptr && starts_with(op->name, "profiler_func_names")) {
            ids.emplace(func->value, *as_const_int(op->index));
        }
    });
    if (ids.empty()) {
        return pipeline;
    }
    std::set<int64_t> pooled;
    for_each_node<For>(pipeline, [&](const For *loop) {
        if (is_pooled_loop(marks, loop)) {
            for_each_node<Allocate>(loop->body, [&](const Allocate *op) {
                if (is_pooled_on_host(marks, op) && ids.count(find_mark(marks, op)->first) != 0) {
                    pooled.insert(ids.at(find_mark(marks, op)->first));
                }
            });
        }
    });
    return Unprofile(marks, pooled).mutate(pipeline);
}

}  // namespace spillway::lowering
