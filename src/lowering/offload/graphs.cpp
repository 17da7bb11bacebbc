#include "lowering/offload/offload.h"

#include "lowering/emit/runtime_calls.h"

namespace spillway::lowering {
namespace {

bool allocates_on_cuda(const Call *op) {
    const bool allocates = op->name == "halide_device_malloc" || op->name == "halide_device_and_host_malloc" ||
                           op->name == "halide_copy_to_device";
    return allocates && op->args[0].as<Variable>() != nullptr &&
           contains<Call>(op->args[1], [](const Call *each) { return each->name == "halide_cuda_device_interface"; });
}

class RefuseGraphs : public IRMutator {
public:
    explicit RefuseGraphs(const Stmt &pipeline) {
        for_each_node<Allocate>(pipeline, [&](const Allocate *op) {
            own.insert(ends_with(op->name, ".buffer") ? op->name : op->name + ".buffer");
        });
    }

private:
    using IRMutator::visit;

    Stmt visit(const LetStmt *op) override {
        std::string buffer;
        for_each_node<Call>(op->value, [&](const Call *call) {
            buffer = allocates_on_cuda(call) ? call->args[0].as<Variable>()->name : buffer;
        });
        if (own.count(buffer) == 0) {
            return IRMutator::visit(op);
        }
        // Halide gives the Funcs that a kernel has in Heap one buffer, whose name lists them.
        const std::string owner = buffer.substr(0, buffer.find('.'));
        return Block::make(run_checked("spillway_lease_refuse_graph", {lease_on(DeviceAPI::CUDA), owner}),
                           IRMutator::visit(op));
    }

    Stmt visit(const For *op) override {
        return is_gpu(op->for_type) ? op : IRMutator::visit(op);
    }

    std::set<std::string> own;
};

}  // namespace

Stmt refuse_graphs_with_own_buffers(const Stmt &pipeline) {
    return RefuseGraphs(pipeline).mutate(pipeline);
}

}  // namespace spillway::lowering
