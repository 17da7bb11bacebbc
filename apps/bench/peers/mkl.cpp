#include <dlfcn.h>
#include <mkl.h>

#include "bench/peers/peer.h"

namespace spillway::bench {
namespace {

constexpr matrix_descr general{SPARSE_MATRIX_TYPE_GENERAL, SPARSE_FILL_MODE_FULL, SPARSE_DIAG_NON_UNIT};
constexpr sparse_operation_t as_it_is = SPARSE_OPERATION_NON_TRANSPOSE;
constexpr int many_calls = 1000000;

struct Handle {
    Handle() = default;
    Handle(const Handle &) = delete;
    Handle &operator=(const Handle &) = delete;
    ~Handle() {
        mkl_sparse_destroy(matrix);
    }

    sparse::Bsr data;  // which MKL does not copy
    sparse_matrix_t matrix = nullptr;
};

/** Adds nothing if MKL has no such product. */
void enter_format(const Problem &problem, Pass pass, Layout layout, int block, std::vector<Contender> &ways) {
    const auto handle = std::make_shared<Handle>();
    sparse::Bsr &w = handle->data = to_bsr(from_csr(problem.csr(pass)), {block, block});
    const Array &x = problem.operand(pass, layout);
    const Array y = problem.new_result(pass, layout);
    const sparse_layout_t order = x.is_feature_major() ? SPARSE_LAYOUT_ROW_MAJOR : SPARSE_LAYOUT_COLUMN_MAJOR;
    const double packing = seconds_of([&] {
        int *offsets = w.offsets.data();
        if (block == 1) {
            mkl_sparse_s_create_csr(&handle->matrix, SPARSE_INDEX_BASE_ZERO, w.rows, w.columns, offsets, offsets + 1,
                                    w.indices.data(), w.values.data());
        } else {
            mkl_sparse_s_create_bsr(&handle->matrix, SPARSE_INDEX_BASE_ZERO, SPARSE_LAYOUT_ROW_MAJOR, w.rows / block,
                                    w.columns / block, block, offsets, offsets + 1, w.indices.data(), w.values.data());
        }
        if (x.batch == 1) {
            mkl_sparse_set_mv_hint(handle->matrix, as_it_is, general, many_calls);
        } else {
            mkl_sparse_set_mm_hint(handle->matrix, as_it_is, general, order, x.batch, many_calls);
        }
        mkl_sparse_optimize(handle->matrix);
    });
    const auto run = [handle, x, y, order] {
        return x.batch == 1 ? mkl_sparse_s_mv(as_it_is, 1, handle->matrix, general, x.data(), 0, y.data())
                            : mkl_sparse_s_mm(as_it_is, 1, handle->matrix, general, order, x.data(), x.batch,
                                              x.stride(), 0, y.data(), y.stride());
    };
    if (run() == SPARSE_STATUS_SUCCESS) {
        ways.push_back(
            {"MKL", (block == 1 ? "CSR, " : "BSR, ") + std::string(name_of(layout)), run, values_of(y), packing});
    }
}

std::vector<Contender> enter(const Problem &problem, Pass pass, Layout layout) {
    std::vector<Contender> ways;
    if (pass == Pass::GradW) {
        return ways;
    }
    const int block = problem.options.block.rows;
    enter_format(problem, pass, layout, 1, ways);
    if (block > 1) {
        enter_format(problem, pass, layout, block, ways);
    }
    return ways;
}

std::string describe() {
    MKLVersion version;
    mkl_get_version(&version);
    // MKL loads one library of kernels, when it first computes.
    const float one = 1;
    cblas_sdot(1, &one, 1, &one, 1);
    std::string kernels = "generic";
    for (const std::string name : {"avx2", "avx512", "avx10"}) {
        if (dlopen(("libmkl_" + name + ".so.3").c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr) {
            kernels = name;
        }
    }
    return "MKL " + std::to_string(version.MajorVersion) + "." + std::to_string(version.UpdateVersion) + ", with its " +
           kernels + " kernels";
}

}  // namespace
}  // namespace spillway::bench

SPILLWAY_PEER(describe, MKL_Set_Num_Threads, enter)
