#include <cblas.h>

#include "bench/peers/peer.h"

namespace spillway::bench {
namespace {

Contender enter_grad_w(const Problem &problem, Layout layout) {
    const Array &x = problem.x(layout);
    const Array &dy = problem.dy(layout);
    const Array dw(dy.features, x.features, Layout::BatchMajor);
    const auto run = [x, dy, dw] {
        scipy_cblas_sgemm(CblasRowMajor, x.is_feature_major() ? CblasNoTrans : CblasTrans,
                          x.is_feature_major() ? CblasTrans : CblasNoTrans, dy.features, x.features, x.batch, 1,
                          dy.data(), dy.stride(), x.data(), x.stride(), 0, dw.data(), dw.stride());
    };
    // Picking W's entries out is not timed.
    const auto sampled = [&problem, dw] { return problem.entries_of(dw.data()); };
    return {dense_name, name_of(layout), run, sampled};
}

Contender enter_product(const Problem &problem, Pass pass, Layout layout) {
    const Array &x = problem.operand(pass, layout);
    const Array y = problem.new_result(pass, layout);
    const Array w(y.features, x.features, Layout::BatchMajor);
    const sparse::Matrix matrix = from_csr(problem.csr(pass));
    const double packing = seconds_of([&] { w.view().assign(to_dense(matrix).values); });
    const auto run = [w, x, y] {
        if (x.batch == 1) {
            scipy_cblas_sgemv(CblasRowMajor, CblasNoTrans, y.features, x.features, 1, w.data(), w.stride(), x.data(), 1,
                              0, y.data(), 1);
        } else {
            scipy_cblas_sgemm(x.is_feature_major() ? CblasRowMajor : CblasColMajor,
                              x.is_feature_major() ? CblasNoTrans : CblasTrans, CblasNoTrans, y.features, x.batch,
                              x.features, 1, w.data(), w.stride(), x.data(), x.stride(), 0, y.data(), y.stride());
        }
    };
    return {dense_name, name_of(layout), run, values_of(y), packing};
}

std::vector<Contender> enter(const Problem &problem, Pass pass) {
    std::vector<Contender> ways;
    ways.reserve(both_layouts.size());
    for (const Layout layout : both_layouts) {
        ways.push_back(pass == Pass::GradW ? enter_grad_w(problem, layout) : enter_product(problem, pass, layout));
    }
    return ways;
}

}  // namespace
}  // namespace spillway::bench

const spillway::bench::Peer *spillway_peer() {
    using namespace spillway::bench;
    static const Peer peer{scipy_openblas_get_config, scipy_openblas_set_num_threads, enter};
    return &peer;
}
