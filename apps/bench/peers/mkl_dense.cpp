#include <mkl.h>

#include "bench/peers/peer.h"

namespace spillway::bench {
namespace {

constexpr const char *name = "MKL dense";

Contender enter_grad_w(const Problem &problem, Layout layout) {
    const Array &x = problem.x(layout);
    const Array &dy = problem.dy(layout);
    const Array dw(dy.features, x.features, Layout::BatchMajor);
    const auto run = [x, dy, dw] {
        cblas_sgemm(CblasRowMajor, x.is_feature_major() ? CblasNoTrans : CblasTrans,
                    x.is_feature_major() ? CblasTrans : CblasNoTrans, dy.features, x.features, x.batch, 1, dy.data(),
                    dy.stride(), x.data(), x.stride(), 0, dw.data(), dw.stride());
    };
    // Picking W's entries out is not timed.
    return as_dense({name, "sgemm", run, [&problem, dw] { return problem.entries_of(dw.data()); }});
}

std::vector<Contender> enter(const Problem &problem, Pass pass, Layout layout) {
    if (pass == Pass::GradW) {
        return {enter_grad_w(problem, layout)};
    }
    const Array &x = problem.operand(pass, layout);
    const Array w = dense_weights(problem, pass);
    const CBLAS_LAYOUT order = x.is_feature_major() ? CblasRowMajor : CblasColMajor;
    const CBLAS_TRANSPOSE of_w = x.is_feature_major() ? CblasNoTrans : CblasTrans;
    const Array y = problem.new_result(pass, layout);
    const auto plain = [=] {
        if (x.batch == 1) {
            cblas_sgemv(CblasRowMajor, CblasNoTrans, y.features, x.features, 1, w.data(), w.stride(), x.data(), 1, 0,
                        y.data(), 1);
        } else {
            cblas_sgemm(order, of_w, CblasNoTrans, y.features, x.batch, x.features, 1, w.data(), w.stride(), x.data(),
                        x.stride(), 0, y.data(), y.stride());
        }
    };

    const size_t bytes = cblas_sgemm_pack_get_size(CblasAMatrix, y.features, x.batch, x.features);
    const std::shared_ptr<float> packed(static_cast<float *>(mkl_malloc(bytes, 64)), mkl_free);
    const double packing = seconds_of([&] {
        cblas_sgemm_pack(order, CblasAMatrix, of_w, y.features, x.batch, x.features, 1, w.data(), w.stride(),
                         packed.get());
    });
    const Array z = problem.new_result(pass, layout);
    const auto on_packed = [=] {
        cblas_sgemm_compute(order, CblasPacked, CblasNoTrans, z.features, x.batch, x.features, packed.get(), w.stride(),
                            x.data(), x.stride(), 0, z.data(), z.stride());
    };
    return {as_dense({name, x.batch == 1 ? "sgemv" : "sgemm", plain, values_of(y)}),
            as_dense({name, "packed sgemm", on_packed, values_of(z), packing})};
}

std::string describe() {
    return "MKL dense, in float32, with W packed or not";
}

}  // namespace
}  // namespace spillway::bench

SPILLWAY_PEER(describe, MKL_Set_Num_Threads, enter)
