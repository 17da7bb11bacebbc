#include "lowering/capture/launches.h"

#include <optional>

namespace spillway::lowering {
namespace {

class RewriteKernels : public ContextMutator {
public:
    using Rewrite = std::function<Stmt(const For *, const Context &)>;

    explicit RewriteKernels(Rewrite action) : rewrite(std::move(action)) {}

private:
    using ContextMutator::visit;

    Stmt visit(const For *op) override {
        return op->for_type == ForType::GPUBlock ? rewrite(op, context) : ContextMutator::visit(op);
    }

    const Rewrite rewrite;
};

class RewritePooledLoops : public ContextMutator {
public:
    using Rewrite = std::function<Stmt(const For *, const Context &, Share)>;

    RewritePooledLoops(const Marks &all, int share_count, Rewrite action)
        : marks(all), count(share_count), rewrite(std::move(action)) {}

    int shares_given = 0;

private:
    using ContextMutator::visit;

    Stmt visit(const Fork *op) override {
        const auto in_branch = [&](const Stmt &branch) {
            const ScopedValue<std::optional<int>> scoped(branch_share, unassigned);
            return mutate(branch);
        };
        const Stmt first = in_branch(op->first);
        return Fork::make(first, in_branch(op->rest));
    }

    Stmt visit(const For *op) override {
        if (!is_pooled_loop(marks, op)) {
            return is_on_host(op) ? ContextMutator::visit(op) : op;
        }
        if (branch_share == unassigned) {
            branch_share = shares_given++;
        }
        return rewrite(op, context, branch_share ? Share{*branch_share, count} : Share());
    }

    const Marks &marks;
    const int count;
    const Rewrite rewrite;
    /** Empty outside any async stage. */
    std::optional<int> branch_share;
    static constexpr int unassigned = -1;
};

class FindPooled : public IRVisitor {
public:
    explicit FindPooled(const Marks &all) : marks(all) {}

    bool found = false;

private:
    using IRVisitor::visit;

    void visit(const For *op) override {
        if (is_on_host(op)) {
            op->body.accept(this);
        }
    }

    void visit(const Allocate *op) override {
        found = found || is_pooled_on_host(marks, op);
        op->body.accept(this);
    }

    const Marks &marks;
};

}  // namespace

Stmt rewrite_kernels(const Stmt &pipeline, const std::function<Stmt(const For *, const Context &)> &rewrite) {
    return RewriteKernels(rewrite).mutate(pipeline);
}

Stmt rewrite_pooled_loops(const Stmt &pipeline, const Marks &marks,
                          const std::function<Stmt(const For *, const Context &, Share)> &rewrite) {
    RewritePooledLoops counting(marks, 1, [](const For *loop, const Context &, Share) { return Stmt(loop); });
    if (contains<Fork>(pipeline)) {
        counting.mutate(pipeline);
    }
    return RewritePooledLoops(marks, counting.shares_given, rewrite).mutate(pipeline);
}

bool is_on_host(const For *loop) {
    return loop->device_api == DeviceAPI::None || loop->device_api == DeviceAPI::Host;
}

bool is_pooled_on_host(const Marks &marks, const Allocate *allocation) {
    const Marks::value_type *mark = find_mark(marks, allocation);
    return mark != nullptr && is_global(mark->second.requested);
}

bool is_pooled_loop(const Marks &marks, const For *loop) {
    if (loop->for_type != ForType::Parallel) {
        return false;
    }
    FindPooled search(marks);
    loop->accept(&search);
    return search.found;
}

}  // namespace spillway::lowering
