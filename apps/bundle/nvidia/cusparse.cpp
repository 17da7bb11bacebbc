// cuSPARSE as a peer of the layer's, under each of its algorithms for CSR and COO.

#include <cusparse.h>

#include "bundle/nvidia/device.h"

namespace spillway::bench::nvidia {
namespace {

constexpr cusparseOperation_t as_it_is = CUSPARSE_OPERATION_NON_TRANSPOSE;

/** False if it has no such routine for these operands. Any other failure throws, or it would flatter the layer. */
bool is_taken(cusparseStatus_t status, const char *routine) {
    if (status == CUSPARSE_STATUS_NOT_SUPPORTED || status == CUSPARSE_STATUS_INVALID_VALUE ||
        status == CUSPARSE_STATUS_ARCH_MISMATCH) {
        return false;
    }
    require(status, routine);
    return true;
}

cusparseHandle_t handle() {
    static auto *const made = [] {
        cusparseHandle_t created = nullptr;
        require(cusparseCreate(&created), "cusparseCreate");
        return created;
    }();
    return made;
}

/** Each descriptor keeps its memory alive. */
// @{
std::shared_ptr<cusparseDnMatDescr> describe_matrix(const DenseMatrix &dense) {
    cusparseDnMatDescr_t made = nullptr;
    require(cusparseCreateDnMat(&made, dense.rows, dense.columns, dense.stride(), dense.values.memory.get(),
                                dense.values.data_type(), dense.is_row_major ? CUSPARSE_ORDER_ROW : CUSPARSE_ORDER_COL),
            "cusparseCreateDnMat");
    return {made, [dense](cusparseDnMatDescr_t old) { cusparseDestroyDnMat(old); }};
}

std::shared_ptr<cusparseDnVecDescr> describe_vector(const DeviceValues &values) {
    cusparseDnVecDescr_t made = nullptr;
    require(cusparseCreateDnVec(&made, static_cast<int64_t>(values.count), values.memory.get(), values.data_type()),
            "cusparseCreateDnVec");
    return {made, [values](cusparseDnVecDescr_t old) { cusparseDestroyDnVec(old); }};
}
// @}

enum class SparseFormat { Csr, Coo };

class Structure {
public:
    explicit Structure(const sparse::Compressed &csr)
        : rows(csr.rows), columns(csr.columns), offsets(upload(csr.offsets)),
          row_indices(upload(to_coo(from_csr(csr)).row_indices)), column_indices(upload(csr.indices)) {}

    /** Preprocessing binds a descriptor to one buffer, so each way needs its own. */
    std::shared_ptr<cusparseSpMatDescr> describe(SparseFormat format, const DeviceValues &values) const {
        cusparseSpMatDescr_t made = nullptr;
        const auto count = static_cast<int64_t>(values.count);
        require(format == SparseFormat::Csr
                    ? cusparseCreateCsr(&made, rows, columns, count, offsets.get(), column_indices.get(),
                                        values.memory.get(), CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                                        CUSPARSE_INDEX_BASE_ZERO, values.data_type())
                    : cusparseCreateCoo(&made, rows, columns, count, row_indices.get(), column_indices.get(),
                                        values.memory.get(), CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO,
                                        values.data_type()),
                "describing a sparse matrix");
        return {made, [kept = *this, values](cusparseSpMatDescr_t old) { cusparseDestroySpMat(old); }};
    }

private:
    int rows;
    int columns;
    Memory offsets, row_indices, column_indices;
};

template<typename Id>
struct Algorithm {
    const char *name;
    SparseFormat format;
    Id id;
};

constexpr std::array<Algorithm<cusparseSpMMAlg_t>, 8> spmm_algorithms = {
    {{"SpMM CSR default", SparseFormat::Csr, CUSPARSE_SPMM_ALG_DEFAULT},
     {"SpMM CSR ALG1", SparseFormat::Csr, CUSPARSE_SPMM_CSR_ALG1},
     {"SpMM CSR ALG2", SparseFormat::Csr, CUSPARSE_SPMM_CSR_ALG2},
     {"SpMM CSR ALG3", SparseFormat::Csr, CUSPARSE_SPMM_CSR_ALG3},
     {"SpMM COO ALG1", SparseFormat::Coo, CUSPARSE_SPMM_COO_ALG1},
     {"SpMM COO ALG2", SparseFormat::Coo, CUSPARSE_SPMM_COO_ALG2},
     {"SpMM COO ALG3", SparseFormat::Coo, CUSPARSE_SPMM_COO_ALG3},
     {"SpMM COO ALG4", SparseFormat::Coo, CUSPARSE_SPMM_COO_ALG4}}};

constexpr std::array<Algorithm<cusparseSpMVAlg_t>, 4> spmv_algorithms = {
    {{"SpMV CSR ALG1", SparseFormat::Csr, CUSPARSE_SPMV_CSR_ALG1},
     {"SpMV CSR ALG2", SparseFormat::Csr, CUSPARSE_SPMV_CSR_ALG2},
     {"SpMV COO ALG1", SparseFormat::Coo, CUSPARSE_SPMV_COO_ALG1},
     {"SpMV COO ALG2", SparseFormat::Coo, CUSPARSE_SPMV_COO_ALG2}}};

class Entries {
public:
    Entries(const Problem &chosen, Layout order) : problem(chosen), layout(order), type(problem.options.type) {}

    void add_product(Pass pass) {
        const sparse::Compressed csr = problem.csr(pass);
        const Structure structure(csr);
        const DeviceValues values(csr.values, type);
        const DenseMatrix input = DenseMatrix::of(problem.operand(pass, layout), type);
        const auto new_output = [&] { return DenseMatrix::of_zeros(input.rows, csr.rows, input.is_row_major, type); };
        for (const Algorithm<cusparseSpMMAlg_t> &algorithm : spmm_algorithms) {
            const DenseMatrix output = new_output();
            const auto call = [id = algorithm.id, w = structure.describe(algorithm.format, values),
                               x = describe_matrix(input.transposed()),
                               y = describe_matrix(output.transposed())](auto function, auto *last) {
                return function(handle(), as_it_is, as_it_is, &one, w.get(), x.get(), &zero, y.get(), CUDA_R_32F, id,
                                last);
            };
            add(algorithm.name, call, cusparseSpMM_bufferSize, cusparseSpMM_preprocess, cusparseSpMM,
                [output] { return output.download(); });
        }
        if (problem.batch > 1) {
            return;
        }
        for (const Algorithm<cusparseSpMVAlg_t> &algorithm : spmv_algorithms) {
            const DenseMatrix output = new_output();
            const auto call = [id = algorithm.id, w = structure.describe(algorithm.format, values),
                               x = describe_vector(input.values),
                               y = describe_vector(output.values)](auto function, auto *last) {
                return function(handle(), as_it_is, &one, w.get(), x.get(), &zero, y.get(), CUDA_R_32F, id, last);
            };
#if CUSPARSE_VERSION >= 12300
            const auto preprocess = cusparseSpMV_preprocess;
#else
            const auto preprocess = cusparseSpMV;
#endif
            add(algorithm.name, call, cusparseSpMV_bufferSize, preprocess, cusparseSpMV,
                [output] { return output.download(); });
        }
    }

    void add_sampled_product() {
        const sparse::Compressed csr = problem.csr(Pass::GradW);
        const DeviceValues output(csr.values.size(), sparse::Type::Float32);
        const auto call = [dy = describe_matrix(DenseMatrix::of(problem.dy(layout), type).transposed()),
                           x = describe_matrix(DenseMatrix::of(problem.x(layout), type)),
                           dw = Structure(csr).describe(SparseFormat::Csr, output)](auto function, auto *last) {
            return function(handle(), as_it_is, as_it_is, &one, dy.get(), x.get(), &zero, dw.get(), CUDA_R_32F,
                            CUSPARSE_SDDMM_ALG_DEFAULT, last);
        };
        add("SDDMM", call, cusparseSDDMM_bufferSize, cusparseSDDMM_preprocess, cusparseSDDMM,
            [output] { return output.download(); });
    }

    std::vector<Contender> ways;

private:
    /** `call` gives a routine's three functions the arguments that they share. */
    template<typename Call, typename Size, typename Run>
    void add(const char *name, const Call &call, Size size, Run preprocess, Run run,
             const std::function<std::vector<float>()> &result) {
        size_t bytes = 0;
        if (!is_taken(call(size, &bytes), name)) {
            return;
        }
        const Memory buffer = allocate(bytes);
        Contender way{"cuSPARSE", name, {}, result};
        way.role = type == sparse::Type::Float32 ? Role::Sparse : Role::Sparse16Bit;
        // Preprocessing is optional, and only some algorithms have any, so its status says nothing.
        add_way(
            ways, way, [=] { return is_taken(call(run, buffer.get()), name); },
            [&] { call(preprocess, buffer.get()); });
    }

    const Problem &problem;
    Layout layout;
    sparse::Type type;
};

std::vector<Contender> enter_cusparse(const Problem &problem, Pass pass, Layout layout) {
    Entries entries(problem, layout);
    pass == Pass::GradW ? entries.add_sampled_product() : entries.add_product(pass);
    // Which routines take 16 bits depends on the version.
    if (entries.ways.empty() && problem.options.type == sparse::Type::Float32) {
        throw std::runtime_error("cuSPARSE refused every algorithm");
    }
    return entries.ways;
}

std::string describe_cusparse() {
    int version = 0;
    require(cusparseGetVersion(handle(), &version), "cusparseGetVersion");
    return "cuSPARSE " + std::to_string(version) + " on " + device_name();
}

}  // namespace
}  // namespace spillway::bench::nvidia

SPILLWAY_PEER(
    nvidia::describe_cusparse, [](int) {}, nvidia::enter_cusparse)
