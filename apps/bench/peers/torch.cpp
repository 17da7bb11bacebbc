// PyTorch's operators are called from C++, so Python's overhead is not counted against them.

#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/addmv.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/sparse_csr_tensor.h>
#include <ATen/ops/sparse_sampled_addmm.h>
#include <torch/headeronly/version.h>

#include "bench/peers/peer.h"

namespace spillway::bench {
namespace {

/** As features by samples. */
at::Tensor tensor_of(const Array &array) {
    return array.is_feature_major() ? at::from_blob(array.data(), {array.features, array.batch})
                                    : at::from_blob(array.data(), {array.batch, array.features}).t();
}

template<typename T>
at::Tensor copy_of(std::vector<T> &values, at::ScalarType type) {
    return at::from_blob(values.data(), {static_cast<int64_t>(values.size())}, type).clone();
}

Contender enter_layout(const Problem &problem, Pass pass, Layout layout) {
    sparse::Compressed csr = problem.csr(pass);
    at::Tensor w;
    const double packing = seconds_of([&] {
        w = at::sparse_csr_tensor(copy_of(csr.offsets, at::kInt), copy_of(csr.indices, at::kInt),
                                  copy_of(csr.values, at::kFloat), {csr.rows, csr.columns},
                                  at::TensorOptions(at::kFloat).layout(at::kSparseCsr));
    });
    const at::Tensor x = tensor_of(problem.operand(pass, layout));
    const std::string order = std::string(", ") + name_of(layout);
    if (pass == Pass::GradW) {
        const auto run = [w, dy = tensor_of(problem.dy(layout)), xt = x.t()]() mutable {
            at::sparse_sampled_addmm_out(w, w, dy, xt, 0, 1);
        };
        const auto values = [w] {
            return std::vector<float>(w.values().data_ptr<float>(), w.values().data_ptr<float>() + w._nnz());
        };
        return {"PyTorch", "sampled_addmm" + order, run, values, packing};
    }
    const Array result = problem.new_result(pass, layout);
    if (problem.batch == 1) {
        const auto run = [w, vector = x.select(1, 0), y = tensor_of(result).select(1, 0)]() mutable {
            at::addmv_out(y, y, w, vector, 0, 1);
        };
        return {"PyTorch", "CSR addmv", run, values_of(result), packing};
    }
    const auto run = [w, x, y = tensor_of(result)]() mutable { at::addmm_out(y, y, w, x, 0, 1); };
    return {"PyTorch", "CSR addmm" + order, run, values_of(result), packing};
}

std::vector<Contender> enter(const Problem &problem, Pass pass, Layout layout) {
    return {enter_layout(problem, pass, layout)};
}

std::string describe() {
    return "PyTorch " TORCH_VERSION ", on its " + at::get_cpu_capability() + " path";
}

}  // namespace
}  // namespace spillway::bench

SPILLWAY_PEER(describe, at::set_num_threads, enter)
