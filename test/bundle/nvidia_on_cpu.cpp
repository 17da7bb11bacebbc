// The calls that the bundle's peers make of cuSPARSE, cuBLAS and the CUDA runtime, as plain loops on the host.
// Preloaded, it shows that the peers describe their operands rightly. PEER_FAULT is crash, hang or wrong, for
// cuSPARSE's gradW.

#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cusparse.h>
#include <unistd.h>

#include "support/half.h"

namespace {

struct Values {
    float get(int64_t at) const {
        if (type == CUDA_R_32F) {
            return static_cast<float *>(data)[at];
        }
        return (type == CUDA_R_16F ? spillway::from_float16
                                   : spillway::from_bfloat16)(static_cast<uint16_t *>(data)[at]);
    }
    void set(int64_t at, float value) const {
        if (type == CUDA_R_32F) {
            static_cast<float *>(data)[at] = value;
        } else {
            static_cast<uint16_t *>(data)[at] =
                (type == CUDA_R_16F ? spillway::to_float16 : spillway::to_bfloat16)(value);
        }
    }

    void *data;
    cudaDataType type;
};

struct Dense {
    bool is_valid() const {
        return stride >= (is_row_major ? columns : rows);
    }
    int64_t place(int64_t row, int64_t column) const {
        return is_row_major ? row * stride + column : column * stride + row;
    }
    float operator()(int64_t row, int64_t column) const {
        return values.get(place(row, column));
    }

    Values values;
    int64_t rows, columns, stride;
    bool is_row_major;
};

struct Sparse {
    Values values;
    int64_t rows, columns;
    std::vector<int32_t> row_indices;
    const int32_t *column_indices;
};

template<typename Descriptor, typename Contents>
cusparseStatus_t create(Descriptor *made, Contents contents) {
    *made = reinterpret_cast<Descriptor>(new Contents(std::move(contents)));
    return CUSPARSE_STATUS_SUCCESS;
}

template<typename Contents>
const Contents &opened(const void *descriptor) {
    return *static_cast<const Contents *>(descriptor);
}

template<typename Contents>
cusparseStatus_t destroy(const void *descriptor) {
    delete &opened<Contents>(descriptor);
    return CUSPARSE_STATUS_SUCCESS;
}

template<typename A, typename C>
bool can_multiply(const A &a, const Dense &b, const C &c) {
    return a.rows == c.rows && a.columns == b.rows && b.columns == c.columns && a.values.type == b.values.type &&
           b.is_valid();
}

float dot(const Dense &a, int64_t row, const Dense &b, int64_t column) {
    float sum = 0;
    for (int64_t k = 0; k < a.columns; k++) {
        sum += a(row, k) * b(k, column);
    }
    return sum;
}

cusparseStatus_t multiply(const Sparse &a, const Dense &b, const Dense &c) {
    if (!can_multiply(a, b, c) || !c.is_valid()) {
        return CUSPARSE_STATUS_INVALID_VALUE;
    }
    for (int64_t column = 0; column < c.columns; column++) {
        std::vector<float> sums(static_cast<size_t>(c.rows));
        for (size_t entry = 0; entry < a.row_indices.size(); entry++) {
            sums.at(static_cast<size_t>(a.row_indices[entry])) +=
                a.values.get(static_cast<int64_t>(entry)) * b(a.column_indices[entry], column);
        }
        for (int64_t row = 0; row < c.rows; row++) {
            c.values.set(c.place(row, column), sums[static_cast<size_t>(row)]);
        }
    }
    return CUSPARSE_STATUS_SUCCESS;
}

bool has_fault(const std::string &name) {
    const char *variable = std::getenv("PEER_FAULT");
    return variable != nullptr && variable == name;
}

/** Whether a product is to replace its output, as it is. */
bool is_plain(const void *alpha, const void *beta, std::initializer_list<cusparseOperation_t> operations = {}) {
    return *static_cast<const float *>(alpha) == 1 && *static_cast<const float *>(beta) == 0 &&
           std::all_of(operations.begin(), operations.end(),
                       [](cusparseOperation_t each) { return each == CUSPARSE_OPERATION_NON_TRANSPOSE; });
}

float planted_error() {
    if (has_fault("crash")) {
        std::abort();
    }
    if (has_fault("hang")) {
        pause();
    }
    return has_fault("wrong") ? 1 : 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

cudaError_t cudaMalloc(void **memory, size_t bytes) {
    *memory = std::malloc(bytes);
    return cudaSuccess;
}
cudaError_t cudaFree(void *memory) {
    std::free(memory);
    return cudaSuccess;
}
cudaError_t cudaMemset(void *memory, int value, size_t bytes) {
    std::memset(memory, value, bytes);
    return cudaSuccess;
}
cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, cudaMemcpyKind) {
    std::memcpy(to, from, bytes);
    return cudaSuccess;
}
cudaError_t cudaDeviceSynchronize() {
    return cudaSuccess;
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int) {
    std::strncpy(properties->name, "a CPU", sizeof(properties->name));
    return cudaSuccess;
}

cublasStatus_t cublasCreate(cublasHandle_t *) {
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasGetVersion(cublasHandle_t, int *version) {
    *version = 0;
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasGemmEx(cublasHandle_t, cublasOperation_t on_a, cublasOperation_t on_b, int m, int n, int k,
                            const void *alpha, const void *a_data, cudaDataType a_type, int a_stride,
                            const void *b_data, cudaDataType b_type, int b_stride, const void *beta, void *c_data,
                            cudaDataType c_type, int c_stride, cublasComputeType_t, cublasGemmAlgo_t) {
    const Dense a{{const_cast<void *>(a_data), a_type}, m, k, a_stride, on_a == CUBLAS_OP_T};
    const Dense b{{const_cast<void *>(b_data), b_type}, k, n, b_stride, on_b == CUBLAS_OP_T};
    const Dense c{{c_data, c_type}, m, n, c_stride, false};
    if (!can_multiply(a, b, c) || !a.is_valid() || !c.is_valid() || !is_plain(alpha, beta)) {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    for (int row = 0; row < m; row++) {
        for (int column = 0; column < n; column++) {
            c.values.set(c.place(row, column), dot(a, row, b, column));
        }
    }
    return CUBLAS_STATUS_SUCCESS;
}

cusparseStatus_t cusparseCreate(cusparseHandle_t *) {
    return CUSPARSE_STATUS_SUCCESS;
}
cusparseStatus_t cusparseGetVersion(cusparseHandle_t, int *version) {
    *version = 0;
    return CUSPARSE_STATUS_SUCCESS;
}
cusparseStatus_t cusparseCreateDnMat(cusparseDnMatDescr_t *made, int64_t rows, int64_t columns, int64_t stride,
                                     void *data, cudaDataType type, cusparseOrder_t order) {
    return create(made, Dense{{data, type}, rows, columns, stride, order == CUSPARSE_ORDER_ROW});
}
cusparseStatus_t cusparseCreateDnVec(cusparseDnVecDescr_t *made, int64_t size, void *data, cudaDataType type) {
    return create(made, Dense{{data, type}, size, 1, size, false});
}
cusparseStatus_t cusparseCreateCoo(cusparseSpMatDescr_t *made, int64_t rows, int64_t columns, int64_t entries,
                                   void *row_indices, void *column_indices, void *data, cusparseIndexType_t,
                                   cusparseIndexBase_t, cudaDataType type) {
    const auto *first = static_cast<int32_t *>(row_indices);
    return create(
        made, Sparse{{data, type}, rows, columns, {first, first + entries}, static_cast<int32_t *>(column_indices)});
}
cusparseStatus_t cusparseCreateCsr(cusparseSpMatDescr_t *made, int64_t rows, int64_t columns, int64_t entries,
                                   void *offsets, void *column_indices, void *data, cusparseIndexType_t index_type,
                                   cusparseIndexType_t, cusparseIndexBase_t base, cudaDataType type) {
    std::vector<int32_t> row_indices;
    for (int32_t row = 0; row < rows; row++) {
        row_indices.resize(static_cast<size_t>(static_cast<int32_t *>(offsets)[row + 1]), row);
    }
    return cusparseCreateCoo(made, rows, columns, entries, row_indices.data(), column_indices, data, index_type, base,
                             type);
}
cusparseStatus_t cusparseDestroyDnMat(cusparseConstDnMatDescr_t old) {
    return destroy<Dense>(old);
}
cusparseStatus_t cusparseDestroyDnVec(cusparseConstDnVecDescr_t old) {
    return destroy<Dense>(old);
}
cusparseStatus_t cusparseDestroySpMat(cusparseConstSpMatDescr_t old) {
    return destroy<Sparse>(old);
}

// A routine's three functions differ only in their last parameter.
#define SPARSE_ROUTINE(name, ...)                                                                                      \
    cusparseStatus_t name##_bufferSize(__VA_ARGS__, size_t *bytes) {                                                   \
        *bytes = 0;                                                                                                    \
        return CUSPARSE_STATUS_SUCCESS;                                                                                \
    }                                                                                                                  \
    cusparseStatus_t name##_preprocess(__VA_ARGS__, void *) {                                                          \
        return CUSPARSE_STATUS_SUCCESS;                                                                                \
    }                                                                                                                  \
    cusparseStatus_t name(__VA_ARGS__, void *)

// NOLINTBEGIN(misc-unused-parameters)
SPARSE_ROUTINE(cusparseSpMM, cusparseHandle_t, cusparseOperation_t on_a, cusparseOperation_t on_b, const void *alpha,
               cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b, const void *beta, cusparseDnMatDescr_t c,
               cudaDataType, cusparseSpMMAlg_t algorithm) {
    // The real one, too, refuses some combinations.
    if (algorithm == CUSPARSE_SPMM_CSR_ALG3 || !is_plain(alpha, beta, {on_a, on_b})) {
        return CUSPARSE_STATUS_NOT_SUPPORTED;
    }
    if (algorithm == CUSPARSE_SPMM_CSR_ALG2 && (has_fault("idle") || has_fault("failed"))) {
        return has_fault("idle") ? CUSPARSE_STATUS_SUCCESS : CUSPARSE_STATUS_EXECUTION_FAILED;
    }
    return multiply(opened<Sparse>(a), opened<Dense>(b), opened<Dense>(c));
}

SPARSE_ROUTINE(cusparseSpMV, cusparseHandle_t, cusparseOperation_t on_a, const void *alpha, cusparseConstSpMatDescr_t a,
               cusparseConstDnVecDescr_t b, const void *beta, cusparseDnVecDescr_t c, cudaDataType, cusparseSpMVAlg_t) {
    if (!is_plain(alpha, beta, {on_a})) {
        return CUSPARSE_STATUS_NOT_SUPPORTED;
    }
    return multiply(opened<Sparse>(a), opened<Dense>(b), opened<Dense>(c));
}

SPARSE_ROUTINE(cusparseSDDMM, cusparseHandle_t, cusparseOperation_t on_a, cusparseOperation_t on_b, const void *alpha,
               cusparseConstDnMatDescr_t left, cusparseConstDnMatDescr_t right, const void *beta,
               cusparseSpMatDescr_t result, cudaDataType, cusparseSDDMMAlg_t) {
    const auto &a = opened<Dense>(left);
    const auto &b = opened<Dense>(right);
    const auto &c = opened<Sparse>(result);
    if (!can_multiply(a, b, c) || !a.is_valid() || a.values.type == CUDA_R_16BF ||
        !is_plain(alpha, beta, {on_a, on_b})) {
        return CUSPARSE_STATUS_NOT_SUPPORTED;
    }
    const float error = planted_error();
    for (size_t entry = 0; entry < c.row_indices.size(); entry++) {
        c.values.set(static_cast<int64_t>(entry), dot(a, c.row_indices[entry], b, c.column_indices[entry]) + error);
    }
    return CUSPARSE_STATUS_SUCCESS;
}
// NOLINTEND(misc-unused-parameters)

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
