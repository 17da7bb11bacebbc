// Every kernel. The planner, the build, LayerFuncs and the tests all walk this table.

#include "sparse/plan/table.h"

#include <array>

namespace spillway::sparse {
namespace {

/** Those around the passes. */
std::vector<KernelRecord> small_kernels() {
    const std::vector cpus = {BackEnd::Baseline, BackEnd::Avx2, BackEnd::Avx512};
    const std::vector gpus = {BackEnd::OpenCL, BackEnd::Cuda50, BackEnd::Cuda80};
    // What runs seldom, or does little, is built only for the oldest processors, since the others can run that.
    const std::vector any_cuda = {BackEnd::Cuda50};
    const std::vector for_pytorch = {BackEnd::Baseline, BackEnd::Cuda50};
    const std::vector every_type = {Type::Float32, Type::Float16, Type::BFloat16};
    const std::vector float32 = {Type::Float32};
    const std::vector halves = {Type::Float16, Type::BFloat16};

    return {
        {"gather", Kind::Gather, {{cpus, every_type}, {gpus, float32}}},
        {"gather_rounded", Kind::GatherRounded, {{cpus, halves}, {gpus, halves}}},
        {"gather_sums", Kind::GatherSums, {{gpus, float32}}},
        {"combine", Kind::Combine, {{cpus, float32}, {gpus, float32}}},
        {"grad_relu", Kind::GradRelu, {{{BackEnd::Baseline}, every_type}, {gpus, every_type}}},
        {"grad_bias", Kind::GradBias, {{{BackEnd::Baseline}, every_type}, {gpus, every_type}}},
        {"copy", Kind::Copy, {{any_cuda, {Type::Float32, Type::Float16}}}},
        {"find_non_finite", Kind::FindNonFinite, {{for_pytorch, every_type}}},
        {"csr_unpack", Kind::CsrUnpack, {{for_pytorch, every_type}}},
        {"csr_sample", Kind::CsrSample, {{for_pytorch, float32}}},
        {"csr_compare", Kind::CsrCompare, {{any_cuda, float32}}},
        {"csr_forward", Kind::CsrForward, {{for_pytorch, every_type}}},
        {"csr_grad_a", Kind::CsrGradA, {{for_pytorch, every_type}}},
        {"csr_grad_w", Kind::CsrGradW, {{any_cuda, every_type}}},
    };
}

std::vector<KernelRecord> list_kernels() {
    std::vector<KernelRecord> all;
    for (const std::vector<KernelRecord> &part : {cpu_kernels(), gpu_kernels(), packet_kernels(), small_kernels()}) {
        all.insert(all.end(), part.begin(), part.end());
    }
    return all;
}

}  // namespace

const char *name_of(Schedule schedule) {
    constexpr std::array names = {"automatic", "rows", "partitions", "panels", "lanes", "blocks", "dense", "tiles"};
    return names.at(static_cast<size_t>(schedule));
}

const std::vector<KernelRecord> &kernel_table() {
    // Never destroyed, since passes may run during exit.
    static const auto *const table = new std::vector<KernelRecord>(list_kernels());
    return *table;
}

const KernelRecord &kernel_named(const std::string &name) {
    const auto found = std::find_if(kernel_table().begin(), kernel_table().end(),
                                    [&](const KernelRecord &kernel) { return kernel.name == name; });
    return found != kernel_table().end() ? *found : throw Error("there is no kernel named " + name);
}

}  // namespace spillway::sparse
