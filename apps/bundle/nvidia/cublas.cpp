// cuBLAS as a peer of the layer's, on W with its zeros filled in.

#include <cublas_v2.h>

#include "bundle/nvidia/device.h"

namespace spillway::bench::nvidia {
namespace {

using sparse::Type;

cublasHandle_t handle() {
    static auto *const made = [] {
        cublasHandle_t created = nullptr;
        require(cublasCreate(&created), "cublasCreate");
        return created;
    }();
    return made;
}

struct Precision {
    const char *name;
    Type type;
    cublasComputeType_t compute;
    Role role;
};

std::vector<Precision> precisions_beside(Type ours) {
    const Precision bfloat16{"cuBLAS bfloat16", Type::BFloat16, CUBLAS_COMPUTE_32F, Role::DenseBFloat16};
    if (ours == Type::Float32) {
        return {{"cuBLAS dense", Type::Float32, CUBLAS_COMPUTE_32F, Role::Dense},
                {"cuBLAS TF32", Type::Float32, CUBLAS_COMPUTE_32F_FAST_TF32, Role::DenseTf32},
                bfloat16};
    }
    return {ours == Type::BFloat16 ? bfloat16
                                   : Precision{"cuBLAS float16", ours, CUBLAS_COMPUTE_32F, Role::DenseFloat16}};
}

constexpr std::array gemm_algorithms = {
    std::pair("default", CUBLAS_GEMM_DEFAULT),
#if CUBLAS_VER_MAJOR >= 13
    std::pair("autotuned", CUBLAS_GEMM_AUTOTUNE),
#endif
};

/** c = a b. cuBLAS is column-major, so it sees a row-major matrix as its transpose. */
bool multiply(const DenseMatrix &a, const DenseMatrix &b, const DenseMatrix &c, cublasComputeType_t compute,
              cublasGemmAlgo_t algorithm) {
    if (c.is_row_major) {
        return multiply(b.transposed(), a.transposed(), c.transposed(), compute, algorithm);
    }
    const auto operation = [](const DenseMatrix &of) { return of.is_row_major ? CUBLAS_OP_T : CUBLAS_OP_N; };
    const cublasStatus_t status =
        cublasGemmEx(handle(), operation(a), operation(b), c.rows, c.columns, a.columns, &one, a.values.memory.get(),
                     a.values.data_type(), a.stride(), b.values.memory.get(), b.values.data_type(), b.stride(), &zero,
                     c.values.memory.get(), c.values.data_type(), c.stride(), compute, algorithm);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE ||
        status == CUBLAS_STATUS_ARCH_MISMATCH) {
        return false;
    }
    require(status, "cublasGemmEx");
    return true;
}

/** W, or dW, is tried in both orders, since tensor cores favour one. */
void add_ways(const Problem &problem, Pass pass, Layout layout, const Precision &precision,
              std::vector<Contender> &ways) {
    const Type type = precision.type;
    const bool gives_dw = pass == Pass::GradW;
    const DenseMatrix input = DenseMatrix::of(problem.operand(pass, layout), type);
    for (const bool is_row_major : {true, false}) {
        const Layout order = is_row_major ? Layout::BatchMajor : Layout::FeatureMajor;
        const DenseMatrix other =
            DenseMatrix::of(gives_dw ? problem.dy(layout) : dense_weights(problem, Pass::Forward, order), type);
        const DenseMatrix a = gives_dw ? other.transposed() : input;
        const DenseMatrix b = gives_dw ? input : pass == Pass::Forward ? other.transposed() : other;
        for (const auto &[name, algorithm] : gemm_algorithms) {
            const DenseMatrix c =
                DenseMatrix::of_zeros(a.rows, b.columns, gives_dw ? is_row_major : input.is_row_major, type);
            Contender way{
                precision.name, std::string(name) + (is_row_major ? ", W by rows" : ", W by columns"), {}, {}};
            way.result = [&problem, c, gives_dw] {
                return gives_dw ? problem.entries_of(c.download().data()) : c.download();
            };
            way.role = precision.role;
            add_way(ways, way,
                    [a, b, c, precision, id = algorithm] { return multiply(a, b, c, precision.compute, id); });
        }
    }
}

std::vector<Contender> enter_cublas(const Problem &problem, Pass pass, Layout layout) {
    std::vector<Contender> ways;
    for (const Precision &precision : precisions_beside(problem.options.type)) {
        const size_t before = ways.size();
        add_ways(problem, pass, layout, precision, ways);
        if (ways.size() == before) {
            throw std::runtime_error(precision.name + std::string(" refused every algorithm"));
        }
    }
    return ways;
}

std::string describe_cublas() {
    int version = 0;
    require(cublasGetVersion(handle(), &version), "cublasGetVersion");
    return "cuBLAS " + std::to_string(version) + " on " + device_name();
}

}  // namespace
}  // namespace spillway::bench::nvidia

SPILLWAY_PEER(
    nvidia::describe_cublas, [](int) {}, nvidia::enter_cublas)
