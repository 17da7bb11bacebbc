#include "bundle/compiler.h"

#include "bundle/aot_pipeline.h"
#include "compare/probes.h"
#include "pipelines/buffers.h"

namespace spillway::bundle {
namespace {

namespace fs = std::filesystem;
using Halide::Buffer;
using Halide::Func;
using Halide::Target;
using Halide::Internal::InferredArgument;

/** The bundle may run on any x86-64. */
Target portable_target() {
    const Target host = Halide::get_host_target();
    return {host.os, host.arch, host.bits, {Target::NoRuntime}};
}

}  // namespace

Compiler::Compiler(std::string api_name, fs::path objects_folder, fs::path bundle_folder)
    : api(std::move(api_name)),
      target(api == "cuda" ? portable_target().with_feature(Target::CUDA).with_feature(Target::CUDACapability80)
                           : portable_target().with_feature(Target::OpenCL)),
      objects(std::move(objects_folder)), bundle(std::move(bundle_folder)) {}

AotCall Compiler::compile_reference(const Func &plain) {
    return compile({"", [&] { return Halide::Pipeline(plain); }, std::nullopt}, true);
}

AotCall Compiler::compile(const ScheduleVariant &variant, bool is_for_cpu) {
    Halide::Pipeline pipeline = comparing::with_probes(variant);
    AotCall call{"case_" + api + "_" + std::to_string(count++), {}};
    std::vector<Halide::Argument> arguments;
    for (const InferredArgument &inferred :
         Halide::Internal::infer_arguments(Halide::Internal::Stmt(), {pipeline.outputs().front().function()})) {
        // A Buffer that is not a parameter goes into the object file.
        if (inferred.param.defined()) {
            arguments.push_back(inferred.arg);
            call.inputs.push_back(inferred.param.is_buffer() ? store(inferred.param.buffer()) : store(inferred.param));
        }
    }
    pipeline.compile_to_object(objects / (call.function + ".o"), arguments, call.function,
                               is_for_cpu ? portable_target() : target);
    return call;
}

AotArgument Compiler::store(const Halide::Parameter &scalar) const {
    Func value;
    value() = scalar.scalar_expr();
    AotArgument argument = store(Buffer<>(value.realize(std::vector<int>(), Halide::get_host_target())));
    argument.is_scalar = true;
    return argument;
}

AotArgument Compiler::store(const Buffer<> &buffer) const {
    AotArgument argument{false, buffer.type().code(), buffer.type().bits(), workloads::sizes_of(buffer)};
    const auto bytes_of = [](const Buffer<> &of) {
        return std::string_view(static_cast<const char *>(of.data()),
                                of.number_of_elements() * static_cast<size_t>(of.type().bytes()));
    };
    argument.limit = workloads::usual_limit;
    Buffer<> random = workloads::make_buffer(buffer.type(), argument.sizes);
    workloads::fill_random(*random.raw_buffer(), argument.limit);
    if (bytes_of(random) != bytes_of(buffer)) {
        // Named by its bytes, so that variants and APIs share it.
        argument.file = std::to_string(std::hash<std::string_view>()(bytes_of(buffer)));
        if (const fs::path path = bundle / "data" / argument.file; !fs::exists(path)) {
            // The other API's compiler may be writing it too.
            const std::string own = path.string() + "." + api;
            write_packed(own, bytes_of(buffer));
            fs::rename(own, path);
        }
    }
    return argument;
}

}  // namespace spillway::bundle
