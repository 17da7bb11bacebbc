// Lists the bundle's pipelines, and compiles them for one GPU API.
// usage: bundle_compile opencl|cuda OBJECTS_FOLDER BUNDLE_FOLDER

#include <iostream>
#include <thread>

#include "bundle/compiler.h"
#include "pipelines/buffers.h"
#include "pipelines/fault_schedules.h"
#include "pipelines/suite.h"
#include "support/output_file.h"
#include "support/timing.h"

namespace spillway::bundle {
namespace {

using Halide::Func;
using workloads::PipelineSchedule;
using workloads::Workload;

/** So that a small grid makes the slots loop. */
Options few_slots() {
    Options options;
    options.max_slots = 3;
    return options;
}

Options within(int shared_limit) {
    Options options;
    options.shared_limit = shared_limit;
    return options;
}

ScheduleVariant fused(const std::string &name, const Workload &workload, Halide::MemoryType memory,
                      const Options &options = {}) {
    return {name, [workload, memory] { return workload.build({PipelineSchedule::Fused, memory}); }, options};
}

/** The first few blocks of its output, which a sanitizer or an interpreter has time for. */
std::vector<int> corner_of(const Workload &workload) {
    std::vector<int> sizes = workload.sizes;
    if (sizes.front() > 100) {
        return {100, 100};
    }
    // The first dimension is a block's threads'.
    std::transform(sizes.begin() + 1, sizes.end(), sizes.begin() + 1, [](int size) { return std::min(size, 4); });
    return sizes;
}

class Catalogue {
public:
    explicit Catalogue(Compiler &chosen) : compiler(chosen) {}

    void add_fault(const workloads::FaultSchedule &fault) {
        const workloads::Scheduled scheduled = fault.build(MemoryType::Global);
        AotPipeline added{fault.name, "pool", Purpose::SmallCheck};
        added.call = compiler.compile({"", [&] { return scheduled.output; }, few_slots()});
        added.expected = compiler.store(scheduled.expected);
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
        AotPipeline added{"ThreadsThatStride", variant, Purpose::SmallCheck};
        added.expected = compiler.store(workloads::reference(out, {64, 48}));
        out.gpu_tile(x, y, xo, yo, x, y, 16, 16).set_estimates({{0, 64}, {0, 48}});
        stage.compute_at(out, xo).store_in(memory).gpu_threads(x, y);
        added.call = compiler.compile({"", [&] { return out; }, few_slots()});

        const LaunchPlan plan = explain(out, compiler.target, Device()).launches.at(0);
        if (plan.threads == plan.threads_asked || plan.is_large_shared != is_large_shared) {
            throw std::logic_error("the check \"" + variant + "\" no longer covers what it names");
        }
        cases.push_back(added);
    }

    void add_workload(const std::string &name, const Workload &workload, const std::vector<ScheduleVariant> &variants,
                      Purpose role) {
        const Func plain = workload.build({});
        const AotCall reference = compiler.compile_reference(plain);
        for (const ScheduleVariant &variant : variants) {
            AotPipeline added{name, variant.name, role, !variant.options || variant.name == workloads::shared_variant};
            if (role == Purpose::Timed && variant.name.rfind("pool, ", 0) == 0) {
                added.role = Purpose::PoolSetting;
            }
            added.compile_seconds = seconds_of([&] { added.call = compiler.compile(variant); });
            added.expected = {false, plain.type().code(), plain.type().bits(), workload.sizes};
            added.reference = reference;
            added.is_tuned = variant.is_tuned;
            cases.push_back(added);
        }
        std::cout << compiler.api + ": " + name << std::endl;
    }

    /** Times it in the shared memory that its blocks need and in the pool, and checks the same code on a corner. */
    void add_tiers(const std::string &name, const Workload &workload, int least_kilobytes, int most_kilobytes) {
        const bool is_large = least_kilobytes >= 48;
        if (is_large && compiler.api != "cuda") {
            return;
        }
        std::vector<ScheduleVariant> variants = {
            fused(is_large ? "large shared" : "shared", workload, Halide::MemoryType::GPUShared),
            fused("pool", workload, MemoryType::Global)};
        if (is_large) {
            variants.push_back(fused("no store_in", workload, Halide::MemoryType::Auto));
        }
        Func shared = variants.front().build().outputs().front();
        const int64_t bytes =
            explain(shared.set_estimates(region_of(workload)), compiler.target, Device()).launches.at(0).shared_bytes;
        if (bytes <= least_kilobytes << 10 || bytes > most_kilobytes << 10) {
            throw std::logic_error(name + " has left its tier, with " + std::to_string(bytes) + " bytes");
        }
        const size_t first = cases.size();
        add_workload(name + " (" + std::to_string(bytes >> 10) + " KB)", workload, variants, Purpose::Tier);
        // Some GPUs have only 99 KB.
        cases[first].is_baseline = most_kilobytes > 99;
        for (size_t i = first; i < first + variants.size(); i++) {
            if (AotPipeline check = cases[i]; !check.is_baseline) {
                check.role = Purpose::SmallCheck;
                check.expected.sizes = corner_of(workload);
                cases.push_back(check);
            }
        }
    }

    std::vector<AotPipeline> cases;

private:
    Compiler &compiler;
};

void add_checks(Catalogue &catalogue, bool is_for_cuda) {
    for (const workloads::FaultSchedule &fault : workloads::fault_schedules()) {
        catalogue.add_fault(fault);
    }
    // With everything in shared memory, some of it, and none.
    const Workload chain = workloads::chain_workload(150, 70, 4);
    std::vector<ScheduleVariant> spills;
    for (const int kilobytes : {48, 24, 1}) {
        spills.push_back(fused("within " + std::to_string(kilobytes) + " KB", chain, Halide::MemoryType::Auto,
                               within(kilobytes << 10)));
    }
    catalogue.add_workload("AutomaticSpill", chain, spills, Purpose::SmallCheck);
    catalogue.add_wide_stage("shared", Halide::MemoryType::Auto, 30, false);
    catalogue.add_wide_stage("pool", MemoryType::Global, 30, false);
    catalogue.add_wide_stage("300 KB with no store_in", Halide::MemoryType::Auto, 131, false);
    if (is_for_cuda) {
        // Every GPU that the bundle is for has 99 KB or more.
        catalogue.add_wide_stage("95 KB with no store_in", Halide::MemoryType::Auto, 70, true);
        catalogue.add_wide_stage("95 KB in GPUShared", Halide::MemoryType::GPUShared, 70, true);
    }
    // Under Heap, this one passes 2^31 elements.
    const Workload median = workloads::median_workload(4096, 2160);
    catalogue.add_workload("LargeGrid", median, {fused("pool", median, MemoryType::Global)}, Purpose::LargeCheck);
}

/** Within the ordinary limit, within half of an H100's multiprocessor, and past that. */
void add_tiers(Catalogue &catalogue) {
    struct Size {
        int least_kilobytes, most_kilobytes, tile, keys;
    };
    for (const auto &[least, most, tile, keys] :
         {Size{0, 48, 32, 4096}, Size{48, 99, 64, 8192}, Size{113, 163, 96, 16384}}) {
        catalogue.add_tiers("chain in tiles of " + std::to_string(tile),
                            workloads::chain_workload(1920, 1080, 12, tile), least, most);
        catalogue.add_tiers("attention over " + std::to_string(keys), workloads::attention_workload(keys), least, most);
    }
}

void add_suite(Catalogue &catalogue, const Device &device) {
    for (const std::string &name : workloads::workload_names()) {
        Workload workload = workloads::make_workload(name);
        catalogue.add_workload(name, workload, workloads::variants_of(workload, true, device), Purpose::Timed);
        if (workload.is_ragged) {
            workload.sizes = corner_of(workload);
            catalogue.add_workload(name, workload, {fused("pool, 3 slots", workload, MemoryType::Global, few_slots())},
                                   Purpose::SmallCheck);
        }
    }
}

}  // namespace
}  // namespace spillway::bundle

int main(int argc, char **argv) try {
    using namespace spillway::bundle;
    if (argc != 4) {
        throw std::invalid_argument("usage: bundle_compile opencl|cuda OBJECTS_FOLDER BUNDLE_FOLDER");
    }
    Compiler compiler(argv[1], argv[2], argv[3]);
    const bool is_for_cuda = compiler.api == "cuda";
    Catalogue catalogue(compiler);
    add_checks(catalogue, is_for_cuda);
    add_tiers(catalogue);
    // The sweep of slots is compiled in: for an H100, or for the cores that PoCL would have here.
    spillway::Device device;
    device.compute_units = is_for_cuda ? device.compute_units : static_cast<int>(std::thread::hardware_concurrency());
    add_suite(catalogue, device);
    spillway::write_file(list_of_cases(argv[3], compiler.api), nlohmann::json(catalogue.cases).dump(1));
    return 0;
} catch (const Halide::Error &error) {
    std::cerr << error.what() << '\n';
    return 1;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
