// Compiles the bundle's pipelines for one GPU API, to object files and a list of cases.
// usage: bundle_compile opencl|cuda OBJECTS_FOLDER BUNDLE_FOLDER

#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

#include "bundle/case.h"
#include "compare/probes.h"
#include "support/output_file.h"
#include "support/timing.h"
#include "workloads/buffers.h"
#include "workloads/fault_schedules.h"
#include "workloads/fill.h"
#include "workloads/suite.h"

namespace spillway::bundle {
namespace {

namespace fs = std::filesystem;
using Halide::Buffer;
using Halide::Func;
using Halide::Internal::InferredArgument;
using workloads::Schedule;

/** The bundle may run on any x86-64. */
Halide::Target portable_target() {
    const Halide::Target host = Halide::get_host_target();
    return {host.os, host.arch, host.bits, {Halide::Target::NoRuntime}};
}

class Compiler {
public:
    Compiler(std::string api_name, fs::path objects_folder, fs::path bundle_folder)
        : api(std::move(api_name)), objects(std::move(objects_folder)), bundle(std::move(bundle_folder)),
          target(portable_target()) {
        target.set_features(is_for_cuda() ? std::vector{Halide::Target::CUDA, Halide::Target::CUDACapability80}
                                          : std::vector{Halide::Target::OpenCL});
    }

    void add_fault(const workloads::FaultSchedule &fault) {
        const workloads::Scheduled scheduled = fault.build(MemoryType::Global);
        Options few_slots;
        few_slots.max_slots = 3;
        Case added{fault.name, "pool", Role::SmallCheck};
        added.call = compile({"", [&] { return scheduled.output; }, few_slots}, target);
        added.expected = store(scheduled.expected);
        if (scheduled.on_device.defined()) {
            added.call.inputs.at(0).residence =
                scheduled.has_host_copy ? Residence::DeviceAndStaleHost : Residence::DeviceOnly;
        }
        cases.push_back(added);
    }

    /** A tile of its stage has (16 + 2 reach)^2 ints, and as many threads. */
    void add_wide_stage(const std::string &variant, Halide::MemoryType memory, int reach, bool is_large_shared) {
        const Halide::Var x("x");
        const Halide::Var y("y");
        const Halide::Var xo("xo");
        const Halide::Var yo("yo");
        Func stage("stage");
        Func out("out");
        stage(x, y) = x * 7 + y * y;
        out(x, y) = stage(x - reach, y - reach) + 3 * stage(x + reach, y + reach);
        Case added{"ThreadsThatStride", variant, Role::SmallCheck};
        added.expected = store(workloads::reference(out, {64, 48}));
        out.gpu_tile(x, y, xo, yo, x, y, 16, 16).set_estimates({{0, 64}, {0, 48}});
        stage.compute_at(out, xo).store_in(memory).gpu_threads(x, y);
        Options few_slots;
        few_slots.max_slots = 3;
        added.call = compile({"", [&] { return out; }, few_slots}, target);

        const LaunchPlan plan = explain(out, target, Device()).launches.at(0);
        if (plan.threads == plan.threads_asked || plan.is_large_shared != is_large_shared) {
            throw std::logic_error("the check \"" + variant + "\" no longer covers what it names");
        }
        cases.push_back(added);
    }

    bool is_for_cuda() const {
        return api == "cuda";
    }

    void add_workload(const std::string &name, const workloads::Workload &workload,
                      const std::vector<ScheduleVariant> &variants, Role role) {
        const Func plain = workload.build({});
        const Call reference = compile({"", [&] { return Halide::Pipeline(plain); }, std::nullopt}, portable_target());
        for (const ScheduleVariant &variant : variants) {
            Case added{name, variant.name, role, !variant.options || variant.name == workloads::shared_variant};
            added.compile_seconds = seconds_of([&] { added.call = compile(variant, target); });
            added.expected = {false, plain.type().code(), plain.type().bits(), workload.sizes};
            added.reference = reference;
            cases.push_back(added);
        }
        std::cout << api << ": " << name << std::endl;
    }

    void finish() const {
        write_file(bundle / "data" / (api + ".json"), nlohmann::json(cases).dump(1));
    }

private:
    Call compile(const ScheduleVariant &variant, const Halide::Target &for_target) {
        Halide::Pipeline pipeline = comparing::with_probes(variant);
        Call call{"case_" + api + "_" + std::to_string(count++), {}};
        std::vector<Halide::Argument> arguments;
        for (const InferredArgument &inferred :
             Halide::Internal::infer_arguments(Halide::Internal::Stmt(), {pipeline.outputs().front().function()})) {
            // A Buffer that is not a parameter goes into the object file.
            if (inferred.param.defined()) {
                arguments.push_back(inferred.arg);
                call.inputs.push_back(inferred.param.is_buffer() ? store(inferred.param.buffer())
                                                                 : store(inferred.param));
            }
        }
        pipeline.compile_to_object(objects / (call.function + ".o"), arguments, call.function, for_target);
        return call;
    }

    Argument store(const Halide::Parameter &scalar) const {
        Func value;
        value() = scalar.scalar_expr();
        Argument argument = store(Buffer<>(value.realize(std::vector<int>(), Halide::get_host_target())));
        argument.is_scalar = true;
        return argument;
    }

    Argument store(const Buffer<> &buffer) const {
        Argument argument{false, buffer.type().code(), buffer.type().bits(), workloads::sizes_of(buffer)};
        const auto bytes_of = [](const Buffer<> &of) {
            return std::string_view(static_cast<const char *>(of.data()),
                                    of.number_of_elements() * static_cast<size_t>(of.type().bytes()));
        };
        argument.limit = workloads::usual_limit;
        Buffer<> random = workloads::make_buffer(buffer.type(), argument.sizes);
        workloads::fill_random(*random.raw_buffer(), argument.limit);
        if (bytes_of(random) != bytes_of(buffer)) {
            argument.file = api + "_" + std::to_string(std::hash<std::string_view>()(bytes_of(buffer)));
            write_file(bundle / "data" / argument.file, bytes_of(buffer));
        }
        return argument;
    }

    std::string api;
    fs::path objects;
    fs::path bundle;
    Halide::Target target;
    int count = 0;
    std::vector<Case> cases;
};

ScheduleVariant fused(const std::string &name, const workloads::Workload &workload, Halide::MemoryType memory,
                      int shared_limit) {
    Options options;
    options.shared_limit = shared_limit;
    return {name, [workload, memory] { return workload.build({Schedule::Fused, memory}); }, options};
}

void compile_all(Compiler &compiler, int units) {
    for (const workloads::FaultSchedule &fault : workloads::fault_schedules()) {
        compiler.add_fault(fault);
    }
    // With everything in shared memory, some of it, and none.
    const workloads::Workload chain = workloads::chain_workload(150, 70, 4);
    std::vector<ScheduleVariant> spills;
    for (const int kilobytes : {48, 24, 1}) {
        spills.push_back(
            fused("within " + std::to_string(kilobytes) + " KB", chain, Halide::MemoryType::Auto, kilobytes << 10));
    }
    compiler.add_workload("AutomaticSpill", chain, spills, Role::SmallCheck);
    compiler.add_wide_stage("shared", Halide::MemoryType::Auto, 30, false);
    compiler.add_wide_stage("pool", MemoryType::Global, 30, false);
    compiler.add_wide_stage("300 KB with no store_in", Halide::MemoryType::Auto, 131, false);
    if (compiler.is_for_cuda()) {
        // Every GPU that the bundle is for has 99 KB or more.
        compiler.add_wide_stage("95 KB with no store_in", Halide::MemoryType::Auto, 70, true);
        compiler.add_wide_stage("95 KB in GPUShared", Halide::MemoryType::GPUShared, 70, true);
    }
    // Under Heap, this one passes 2^31 elements.
    const workloads::Workload median = workloads::median_workload(4096, 2160);
    compiler.add_workload("LargeGrid", median, {fused("pool", median, MemoryType::Global, 0)}, Role::LargeCheck);

    for (const std::string &name : workloads::workload_names()) {
        const workloads::Workload workload = workloads::make_workload(name);
        // The bundle makes its inputs at random, which lengths are not.
        if (!workload.is_ragged) {
            compiler.add_workload(name, workload, workloads::variants_of(workload, true, units), Role::Timed);
        }
    }
    compiler.finish();
}

}  // namespace
}  // namespace spillway::bundle

int main(int argc, char **argv) try {
    if (argc != 4) {
        throw std::invalid_argument("usage: bundle_compile opencl|cuda OBJECTS_FOLDER BUNDLE_FOLDER");
    }
    spillway::bundle::Compiler compiler(argv[1], argv[2], argv[3]);
    // The sweep of slots is compiled in: for an H100, or for the cores that PoCL would have here.
    spillway::bundle::compile_all(compiler, compiler.is_for_cuda()
                                                ? spillway::Device().compute_units
                                                : static_cast<int>(std::thread::hardware_concurrency()));
    return 0;
} catch (const Halide::Error &error) {
    std::cerr << error.what() << '\n';
    return 1;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
