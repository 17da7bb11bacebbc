#include "gpu/bounded_loops.h"

#include "lowering/ir/ir.h"

namespace spillway::sparse::stages {
namespace {

namespace ir = Halide::Internal;

class DropTestsOfBounds : public ir::IRMutator {
    using IRMutator::visit;

    ir::Stmt visit(const ir::For *op) override {
        const ir::Stmt body = mutate(op->body);
        const auto *branch = body.as<ir::IfThenElse>();
        const auto *test = branch != nullptr && !branch->else_case.defined() ? branch->condition.as<ir::LT>() : nullptr;
        const auto *turn = test != nullptr ? test->a.as<ir::Variable>() : nullptr;
        const auto is_stored = [&](const ir::Load *load) {
            return lowering::contains<ir::Store>(body,
                                                 [&](const ir::Store *store) { return store->name == load->name; });
        };
        if (op->for_type != ir::ForType::Serial || turn == nullptr || turn->name != op->name ||
            ir::expr_uses_var(test->b, op->name) || lowering::contains<ir::Load>(test->b, is_stored)) {
            return lowering::with_body(op, body);
        }
        return ir::For::make(op->name, op->min, min(op->extent, test->b - op->min), op->for_type, op->partition_policy,
                             op->device_api, branch->then_case);
    }
};

}  // namespace

void drop_tests_of_bounds(Halide::Pipeline &pipeline) {
    pipeline.add_custom_lowering_pass(new DropTestsOfBounds);
}

}  // namespace spillway::sparse::stages
