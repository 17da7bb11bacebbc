#include "lowering/offload/offload.h"

namespace spillway::lowering {
namespace {

/** A constant to every visitor and mutator. */
struct TargetWatcher : IntImm {
    Expr mutate_expr(IRMutator *mutator) const override {
        const std::optional<int64_t> bits = as_const_int(mutator->mutate(target_bits()));
        if (!bits) {
            return this;
        }
        // Halide compiles kernels for no OS or architecture.
        *seen = Target(Target::OSUnknown, Target::ArchUnknown, static_cast<int>(*bits));
        for (int index = 0; index < Target::FeatureEnd; index++) {
            const auto feature = static_cast<Target::Feature>(index);
            seen->set_feature(feature, is_const_one(mutator->mutate(target_has_feature(feature))));
        }
        return this;
    }

    std::shared_ptr<Target> seen = std::make_shared<Target>();
};

}  // namespace

std::shared_ptr<const Target> watch_target(Function &func) {
    auto *watcher = new TargetWatcher;
    watcher->type = Int(32);
    watcher->value = 0;
    std::shared_ptr<const Target> seen = watcher->seen;
    func.schedule().estimates().push_back({"spillway.target", watcher, 1, Expr(), Expr()});
    return seen;
}

}  // namespace spillway::lowering
