#include "sparse/run/prebuilt.h"

#include <cstdlib>

#include "sparse/run/gpus.h"
#include "support/fork_safe_mutex.h"

namespace spillway::sparse {
namespace {

BackEnd best_cpu() {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        const bool is_skylake = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                                __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                                __builtin_cpu_supports("avx512dq");
        return is_skylake ? BackEnd::Avx512 : BackEnd::Avx2;
    }
#endif
    return BackEnd::Baseline;
}

BackEnd allowed_cpu() {
    const char *variable = std::getenv("SPILLWAY_CPU");
    const std::string name = variable != nullptr ? variable : "";
    if (name.empty() || name == "avx512") {
        return BackEnd::Avx512;
    }
    if (name != "avx2" && name != "baseline") {
        throw Error("SPILLWAY_CPU must be avx512, avx2 or baseline, not " + name);
    }
    return name == "avx2" ? BackEnd::Avx2 : BackEnd::Baseline;
}

/** Never destroyed, since passes may run during exit. */
const std::vector<Build> &every_build() {
    static const auto *const builds = new std::vector<Build>(list_builds());
    return *builds;
}

const int builds_are_listed = make_before_forks<every_build>();

}  // namespace

BackEnd open_back_end(Device device) {
    if (device == Device::Cpu) {
        return std::min(best_cpu(), allowed_cpu());
    }
    device == Device::Cuda ? start_cuda() : start_opencl();
    return device == Device::OpenCL              ? BackEnd::OpenCL
           : least_cuda_device().capability >= 8 ? BackEnd::Cuda80
                                                 : BackEnd::Cuda50;
}

Processor processor_here(BackEnd back_end) {
    Processor processor = processor_of(back_end);
    if (is_cuda(back_end)) {
        const CudaDevice device = least_cuda_device();
        processor.units = device.multiprocessors;
        processor.shared_bytes = std::max(processor.shared_bytes, device.large_shared_bytes);
        processor.sure_shared_bytes = processor.shared_bytes;
    }
    return processor;
}

std::vector<Build> builds_for(BackEnd back_end) {
    std::vector<Build> found;
    std::copy_if(every_build().begin(), every_build().end(), std::back_inserter(found),
                 [&](const Build &build) { return build.back_end == back_end; });
    return found;
}

const Build &only_build(Kind kind, BackEnd back_end, Type type) {
    // These kinds stand last in the table, with their better back ends later.
    const auto found = std::find_if(every_build().rbegin(), every_build().rend(), [&](const Build &build) {
        const bool runs = is_cuda(back_end)             ? is_cuda(build.back_end) && build.back_end <= back_end
                          : back_end == BackEnd::OpenCL ? build.back_end == back_end
                                                        : build.back_end <= back_end;
        return runs && build.type == type && build.kernel->kind == kind;
    });
    return found != every_build().rend() ? *found : throw Error("this build lacks a kernel");
}

}  // namespace spillway::sparse
