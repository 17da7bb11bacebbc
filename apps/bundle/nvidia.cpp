// cuSPARSE and cuBLAS, as a peer of the layer's.

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cusparse.h>

#include "bench/peers/peer.h"

namespace spillway::bench {
namespace {

constexpr float one = 1;
constexpr float zero = 0;
constexpr cusparseOperation_t as_it_is = CUSPARSE_OPERATION_NON_TRANSPOSE;

template<typename Status>
void require(Status status, const char *what) {
    if (status != Status{}) {
        throw std::runtime_error(what + (" failed with status " + std::to_string(static_cast<int>(status))));
    }
}

struct Handles {
    Handles() {
        require(cusparseCreate(&sparse), "cusparseCreate");
        require(cublasCreate(&dense), "cublasCreate");
    }
    cusparseHandle_t sparse = nullptr;
    cublasHandle_t dense = nullptr;
};

const Handles &handles() {
    static const Handles made;
    return made;
}

/** Owns the device memory and descriptors of one contender. */
class Holder {
public:
    template<typename T>
    T *upload(const T *values, size_t count) {
        void *memory = allocate(count * sizeof(T));
        require(cudaMemcpy(memory, values, count * sizeof(T), cudaMemcpyHostToDevice), "cudaMemcpy");
        return static_cast<T *>(memory);
    }

    float *upload(const Array &array) {
        return upload(array.data(), count_of(array));
    }

    void *allocate(size_t bytes) {
        void *memory = nullptr;
        require(cudaMalloc(&memory, std::max<size_t>(bytes, 1)), "cudaMalloc");
        held.emplace_back(memory, cudaFree);
        return memory;
    }

    cusparseSpMatDescr_t describe(const sparse::Compressed &csr, float *values) {
        cusparseSpMatDescr_t matrix = nullptr;
        require(cusparseCreateCsr(&matrix, csr.rows, csr.columns, csr.offsets.back(),
                                  upload(csr.offsets.data(), csr.offsets.size()),
                                  upload(csr.indices.data(), csr.indices.size()), values, CUSPARSE_INDEX_32I,
                                  CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F),
                "cusparseCreateCsr");
        held.emplace_back(matrix, cusparseDestroySpMat);
        return matrix;
    }

    /** As features by samples, or with `transposed` as samples by features. */
    cusparseDnMatDescr_t describe(const Array &array, float *values, bool transposed = false) {
        cusparseDnMatDescr_t matrix = nullptr;
        require(cusparseCreateDnMat(&matrix, transposed ? array.batch : array.features,
                                    transposed ? array.features : array.batch, array.stride(), values, CUDA_R_32F,
                                    array.is_feature_major() != transposed ? CUSPARSE_ORDER_ROW : CUSPARSE_ORDER_COL),
                "cusparseCreateDnMat");
        held.emplace_back(matrix, cusparseDestroyDnMat);
        return matrix;
    }

    static size_t count_of(const Array &array) {
        return static_cast<size_t>(array.batch) * static_cast<size_t>(array.features);
    }

private:
    std::vector<std::shared_ptr<void>> held;
};

void download(float *to, const float *from, size_t count) {
    require(cudaMemcpy(to, from, count * sizeof(float), cudaMemcpyDeviceToHost), "cudaMemcpy");
}

std::function<std::vector<float>()> downloaded(const Array &array, const float *values) {
    return [array, values] {
        download(array.data(), values, Holder::count_of(array));
        return array.view().values();
    };
}

/** Adds nothing if `prepare` or the first launch finds the combination unsupported. */
template<typename Prepare, typename Launch>
void add_way(std::vector<Contender> &ways, Contender way, const std::shared_ptr<Holder> &holder, Prepare prepare,
             Launch launch) {
    bool is_supported = false;
    way.packing_seconds = seconds_of([&] { is_supported = prepare() && cudaDeviceSynchronize() == cudaSuccess; });
    if (is_supported && launch()) {
        way.repeats = gpu_repeats;
        way.run = [holder, launch] {
            for (int i = 0; i < gpu_repeats; i++) {
                require(launch() ? 0 : 1, "a peer's launch");
            }
            require(cudaDeviceSynchronize(), "a peer's kernel");
        };
        ways.push_back(way);
    }
}

void enter_spmm(const Problem &problem, Pass pass, Layout layout, const char *name, cusparseSpMMAlg_t algorithm,
                std::vector<Contender> &ways) {
    const auto holder = std::make_shared<Holder>();
    const sparse::Compressed csr = problem.csr(pass);
    const Array &input = problem.operand(pass, layout);
    const Array result = problem.new_result(pass, layout);
    float *values = holder->upload(result);
    auto *const w = holder->describe(csr, holder->upload(csr.values.data(), csr.values.size()));
    auto *const x = holder->describe(input, holder->upload(input));
    auto *const y = holder->describe(result, values);
    const auto call = [=](auto function, auto *last) {
        return function(handles().sparse, as_it_is, as_it_is, &one, w, x, &zero, y, CUDA_R_32F, algorithm, last) ==
               CUSPARSE_STATUS_SUCCESS;
    };
    size_t bytes = 0;
    if (call(cusparseSpMM_bufferSize, &bytes)) {
        void *buffer = holder->allocate(bytes);
        // Only some algorithms have anything to preprocess.
        add_way(
            ways, {"cuSPARSE", name + (", " + std::string(name_of(layout))), {}, downloaded(result, values)}, holder,
            [&] { return call(cusparseSpMM_preprocess, buffer) || algorithm != CUSPARSE_SPMM_CSR_ALG3; },
            [=] { return call(cusparseSpMM, buffer); });
    }
}

void enter_sddmm(const Problem &problem, Layout layout, std::vector<Contender> &ways) {
    const auto holder = std::make_shared<Holder>();
    const sparse::Compressed csr = problem.csr(Pass::GradW);
    const size_t count = csr.values.size();
    float *values = holder->upload(csr.values.data(), count);
    auto *const dw = holder->describe(csr, values);
    auto *const dy = holder->describe(problem.dy(layout), holder->upload(problem.dy(layout)));
    auto *const x = holder->describe(problem.x(layout), holder->upload(problem.x(layout)), true);
    const auto call = [=](auto function, auto *last) {
        return function(handles().sparse, as_it_is, as_it_is, &one, dy, x, &zero, dw, CUDA_R_32F,
                        CUSPARSE_SDDMM_ALG_DEFAULT, last) == CUSPARSE_STATUS_SUCCESS;
    };
    const auto result = [values, count] {
        std::vector<float> found(count);
        download(found.data(), values, count);
        return found;
    };
    size_t bytes = 0;
    if (call(cusparseSDDMM_bufferSize, &bytes)) {
        void *buffer = holder->allocate(bytes);
        add_way(
            ways, {"cuSPARSE", "SDDMM, " + std::string(name_of(layout)), {}, result}, holder,
            [&] { return call(cusparseSDDMM_preprocess, buffer); }, [=] { return call(cusparseSDDMM, buffer); });
    }
}

/** cuBLAS is column-major, so it sees a feature-major array as samples by features, and W as its transpose. */
void enter_dense(const Problem &problem, Pass pass, std::vector<Contender> &ways) {
    const auto holder = std::make_shared<Holder>();
    const Array &input = problem.operand(pass, Layout::FeatureMajor);
    const int batch = input.batch;
    const int inputs = input.features;
    const float *x = holder->upload(input);
    const auto ready = [] { return true; };
    if (pass == Pass::GradW) {
        const Array result(problem.w.pattern().rows(), inputs, Layout::BatchMajor);
        const float *dy = holder->upload(problem.dy(Layout::FeatureMajor));
        float *dw = holder->upload(result);
        const auto sampled = [&problem, fetch = downloaded(result, dw)] { return problem.entries_of(fetch().data()); };
        add_way(ways, {"cuBLAS dense", "float32", {}, sampled}, holder, ready, [=] {
            return cublasSgemm(handles().dense, CUBLAS_OP_T, CUBLAS_OP_N, inputs, result.batch, batch, &one, x, batch,
                               dy, batch, &zero, dw, inputs) == CUBLAS_STATUS_SUCCESS;
        });
        return;
    }
    const std::vector<float> dense = to_dense(from_csr(problem.csr(pass))).values;
    const float *w = holder->upload(dense.data(), dense.size());
    const Array result = problem.new_result(pass, Layout::FeatureMajor);
    float *y = holder->upload(result);
    add_way(ways, {"cuBLAS dense", "float32", {}, downloaded(result, y)}, holder, ready, [=] {
        return cublasSgemm(handles().dense, CUBLAS_OP_N, CUBLAS_OP_N, batch, result.features, inputs, &one, x, batch, w,
                           inputs, &zero, y, batch) == CUBLAS_STATUS_SUCCESS;
    });
}

/** The faster layout counts, whichever ours is. */
std::vector<Contender> enter(const Problem &problem, Pass pass, Layout /*ours*/) {
    std::vector<Contender> ways;
    for (const Layout layout : both_layouts) {
        if (pass == Pass::GradW) {
            enter_sddmm(problem, layout, ways);
        } else {
            enter_spmm(problem, pass, layout, "SpMM ALG1", CUSPARSE_SPMM_CSR_ALG1, ways);
            enter_spmm(problem, pass, layout, "SpMM ALG2", CUSPARSE_SPMM_CSR_ALG2, ways);
            enter_spmm(problem, pass, layout, "SpMM ALG3", CUSPARSE_SPMM_CSR_ALG3, ways);
        }
    }
    if (ways.empty()) {
        throw std::runtime_error("cuSPARSE refused every algorithm for " + name_of(pass));
    }
    const size_t sparse_ways = ways.size();
    enter_dense(problem, pass, ways);
    if (ways.size() == sparse_ways) {
        throw std::runtime_error("cuBLAS refused " + name_of(pass));
    }
    return ways;
}

std::string describe() {
    cudaDeviceProp properties{};
    int version = 0;
    require(cudaGetDeviceProperties(&properties, 0), "cudaGetDeviceProperties");
    require(cusparseGetVersion(handles().sparse, &version), "cusparseGetVersion");
    return properties.name + (", cuSPARSE " + std::to_string(version));
}

}  // namespace
}  // namespace spillway::bench

const spillway::bench::Peer *spillway_peer() {
    using namespace spillway::bench;
    static const Peer peer{describe, [](int) {}, enter};
    return &peer;
}
