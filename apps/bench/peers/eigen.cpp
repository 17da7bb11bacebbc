#include <Eigen/Sparse>

#include "bench/peers/peer.h"

namespace spillway::bench {
namespace {

using Csr = Eigen::SparseMatrix<float, Eigen::RowMajor>;

/** As features by samples. */
template<int Order>
auto map(const Array &array) {
    return Eigen::Map<Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Order>, Eigen::Aligned64>(
        array.data(), array.features, array.batch);
}

template<int Order>
std::vector<Contender> enter_in(const Problem &problem, Pass pass, Layout layout) {
    const sparse::Compressed csr = problem.csr(pass);
    const auto w = std::make_shared<Csr>();
    const double packing = seconds_of([&] {
        *w = Eigen::Map<const Csr>(csr.rows, csr.columns, csr.offsets.back(), csr.offsets.data(), csr.indices.data(),
                                   csr.values.data());
    });
    const Array &x = problem.operand(pass, layout);
    const Array y = pass == Pass::GradW ? problem.dy(x.layout) : problem.new_result(pass, x.layout);
    if (pass == Pass::GradW) {
        // Eigen has no sampled product, so this is the loop that its users would write.
        const auto dots = [w, x, y] {
            const auto inputs = map<Order>(x);
            const auto gradients = map<Order>(y);
#pragma omp parallel for schedule(dynamic, 16) num_threads(Eigen::nbThreads())
            for (Eigen::Index row = 0; row < w->rows(); row++) {
                for (Csr::InnerIterator entry(*w, row); entry; ++entry) {
                    entry.valueRef() = gradients.row(row).dot(inputs.row(entry.col()));
                }
            }
        };
        const auto values = [w] { return std::vector<float>(w->valuePtr(), w->valuePtr() + w->nonZeros()); };
        return {{"Eigen", "a dot product for each entry", dots, values, packing}};
    }
    if (problem.batch == 1) {
        const auto product = [w, x, y] {
            map<Eigen::ColMajor>(y).col(0).noalias() = *w * map<Eigen::ColMajor>(x).col(0);
        };
        return {{"Eigen", "CSR times a vector", product, values_of(y), packing}};
    }
    const auto product = [w, x, y] { map<Order>(y).noalias() = *w * map<Order>(x); };
    return {{"Eigen", "CSR", product, values_of(y), packing}};
}

std::vector<Contender> enter(const Problem &problem, Pass pass, Layout layout) {
    return layout == Layout::FeatureMajor ? enter_in<Eigen::RowMajor>(problem, pass, layout)
                                          : enter_in<Eigen::ColMajor>(problem, pass, layout);
}

std::string describe() {
    return "Eigen " + std::to_string(EIGEN_WORLD_VERSION) + "." + std::to_string(EIGEN_MAJOR_VERSION) +
           ", with OpenMP and " + Eigen::SimdInstructionSetsInUse();
}

}  // namespace
}  // namespace spillway::bench

SPILLWAY_PEER(describe, Eigen::setNbThreads, enter)
