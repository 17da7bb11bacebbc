#include "lowering/emit/cuda_launch.h"

#include <algorithm>

#include "lowering/emit/runtime_calls.h"

namespace spillway::lowering {
namespace {

/** The blocks along x, y and z, and then the threads. */
std::vector<Expr> extents_of(const For *kernel) {
    std::vector<Expr> extents(6, 1);
    for_each_node<For>(Stmt(kernel), [&](const For *loop) {
        for (int d = 0; d < 3; d++) {
            const bool is_block = ends_with(loop->name, gpu_block_name(d));
            if (is_block || ends_with(loop->name, gpu_thread_name(d))) {
                extents.at(static_cast<size_t>(is_block ? d : 3 + d)) = loop->extent;
            }
        }
    });
    return extents;
}

/** A pointer to each, in the order that Halide's OffloadGPULoops gives the kernel's parameters. That breaks
 * ties as std::sort does, so this must be the same sort of the same list. */
std::vector<Expr> arguments_of(const For *kernel) {
    HostClosure closure;
    closure.include(kernel->body, kernel->name);
    std::vector<DeviceArgument> captured = closure.arguments();
    std::sort(captured.begin(), captured.end(), [](const DeviceArgument &a, const DeviceArgument &b) {
        return std::pair(a.is_buffer, a.type.bits()) > std::pair(b.is_buffer, b.type.bits());
    });
    std::vector<Expr> pointers;
    pointers.reserve(captured.size());
    for (const DeviceArgument &argument : captured) {
        const Expr buffer = Variable::make(type_of<halide_buffer_t *>(), argument.name + ".buffer");
        pointers.push_back(make_array({argument.is_buffer ? call_extern(UInt(64), Call::buffer_get_device, {buffer})
                                                          : Variable::make(argument.type, argument.name)}));
    }
    return pointers;
}

}  // namespace

Stmt with_unique_name(const For *kernel) {
    // Halide tells a loop's axis by the last part of its name.
    std::string name = kernel->name;
    name.insert(name.rfind('.'), ".spillway_" + unique_name('n'));
    return make_loop(name, kernel->extent, kernel->for_type, kernel->device_api,
                     LetStmt::make(kernel->name, Variable::make(Int(32), name), kernel->body));
}

std::string key_of(const For *kernel) {
    // Halide spells the rest of the name in more than one way.
    const std::string &name = kernel->name;
    const std::string marker = c_print_name(name.substr(name.rfind('.', name.rfind('.') - 1)), false);
    return marker + " " + std::to_string(identity_of(kernel, {1, 1, 1}));
}

Expr describe_cuda_kernel(const Expr &key) {
    // Halide embeds the PTX under this name, once our pass has run.
    return make_array({Variable::make(type_of<halide_buffer_t *>(), "cuda_gpu_source_kernels.buffer"), key});
}

Stmt allow_large_shared(const For *kernel, const std::string &launch, const std::string &key,
                        const Expr &shared_bytes) {
    const Expr lease = lease_on(DeviceAPI::CUDA);
    const std::vector<Expr> arguments = arguments_of(kernel);
    std::vector<Expr> shape = extents_of(kernel);
    shape.insert(shape.end(), {int32(shared_bytes), static_cast<int>(arguments.size())});
    return IfThenElse::make(call_extern(Int(32), "spillway_lease_is_large", {lease, int64(shared_bytes)}) != 0,
                            run_checked("spillway_lease_launch", {lease, launch, describe_cuda_kernel(key),
                                                                  make_array(shape), make_array(arguments)}),
                            kernel);
}

}  // namespace spillway::lowering
