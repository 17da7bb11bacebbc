#include "lowering/emit/workarounds.h"

namespace spillway::lowering {
namespace {

class SkipEmptyBuffers : public IRMutator {
    using IRMutator::visit;

    static Expr has_elements(const Expr &buffer) {
        return call_extern(Int(32), "spillway_buffer_is_empty", {buffer}) == 0;
    }

    Expr visit(const Call *op) override {
        if (op->name == "halide_copy_to_device" || op->name == "halide_device_malloc" ||
            op->name == "halide_device_and_host_malloc") {
            return Call::make(op->type, Call::if_then_else, {has_elements(op->args[0]), op, 0}, Call::PureIntrinsic);
        }
        if (op->name == Call::buffer_set_device_dirty) {
            return Call::make(op->type, op->name, {op->args[0], op->args[1] && has_elements(op->args[0])},
                              op->call_type);
        }
        return IRMutator::visit(op);
    }

    Stmt visit(const For *op) override {
        return is_gpu(op->for_type) ? op : IRMutator::visit(op);
    }
};

/** The buffers that the kernel takes from the host. */
std::set<std::string> arguments_of(const Kernel &kernel) {
    std::set<std::string> buffers;
    for_each_node<Load>(kernel.body, [&](const Load *op) { buffers.insert(op->name); });
    for_each_node<Store>(kernel.body, [&](const Store *op) { buffers.insert(op->name); });
    for_each_node<Allocate>(kernel.whole_body(), [&](const Allocate *op) { buffers.erase(op->name); });
    for (const Allocation &allocation : kernel.allocations) {
        buffers.erase(allocation.name);
    }
    for (const Stmt &shared : kernel.stock_shared) {
        buffers.erase(shared.as<Allocate>()->name);
    }
    return buffers;
}

/** CUDA passes a missing allocation as a null pointer by itself; OpenCL's runtime would crash. */
Stmt with_stand_ins(const Kernel &kernel, Stmt launch) {
    for (const std::string &name : arguments_of(kernel)) {
        const Expr buffer = Variable::make(type_of<halide_buffer_t *>(), name + ".buffer");
        launch = LetStmt::make(name + ".buffer", call_extern(buffer.type(), "spillway_buffer_or_stand_in", {buffer}),
                               launch);
    }
    return launch;
}

}  // namespace

Stmt skip_empty_buffers(const Stmt &pipeline) {
    return SkipEmptyBuffers().mutate(pipeline);
}

Stmt unless_grid_is_empty(const Kernel &kernel, const Stmt &launch) {
    Expr has_threads = const_true();
    for (const std::vector<GridLoop> *loops : {&kernel.blocks, &kernel.threads}) {
        for (const GridLoop &loop : *loops) {
            has_threads = has_threads && loop.extent > 0;
        }
    }
    return IfThenElse::make(simplify(has_threads),
                            kernel.api == DeviceAPI::OpenCL ? with_stand_ins(kernel, launch) : launch);
}

}  // namespace spillway::lowering
