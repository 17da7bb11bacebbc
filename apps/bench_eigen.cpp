// Times the forward pass beside Eigen's sparse-times-dense product, on one thread.

#include <cstdio>
#include <cstdlib>

#include <Eigen/Sparse>

#include <spillway/sparse/files.h>
#include <spillway/sparse/layer.h>

#include "workloads/patterns.h"
#include "workloads/timing.h"

namespace {

using namespace spillway;

bool compare(const char *path) {
    constexpr int batch = 256;
    using Dense = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    const sparse::Pattern pattern = sparse::read_smtx(path);
    const std::vector<float> values = workloads::random_values(pattern.indices().size(), 1);
    const std::vector<float> x = workloads::random_values(static_cast<size_t>(pattern.columns()) * batch, 2);
    std::vector<float> ours(static_cast<size_t>(pattern.rows()) * batch);
    std::vector<float> theirs(ours.size());

    const sparse::Layer layer(pattern, values);
    const Eigen::Map<const Eigen::SparseMatrix<float, Eigen::RowMajor>> w(pattern.rows(), pattern.columns(),
                                                                          pattern.nonzeros(), pattern.offsets().data(),
                                                                          pattern.indices().data(), values.data());
    const Dense eigen_x = Eigen::Map<const Dense>(x.data(), pattern.columns(), batch);
    Dense eigen_y(pattern.rows(), batch);
    const std::vector<double> seconds =
        workloads::best_times({[&] { layer.forward(x, batch, ours); }, [&] { eigen_y.noalias() = w * eigen_x; }}, 200);
    Eigen::Map<Dense>(theirs.data(), pattern.rows(), batch) = eigen_y;

    const double gigaflops = 2e-9 * pattern.nonzeros() * batch;
    std::printf("%s: Spillway %.1f GFLOP/s, Eigen %.1f GFLOP/s, ratio %.2f\n", path, gigaflops / seconds[0],
                gigaflops / seconds[1], seconds[1] / seconds[0]);
    return workloads::forward_error(pattern, values, x, batch, ours) <= workloads::forward_tolerance &&
           workloads::forward_error(pattern, values, x, batch, theirs) <= workloads::forward_tolerance;
}

}  // namespace

int main(int argc, char **argv) {
    if (argc < 2) {
        std::fprintf(stderr, "usage: bench_eigen FILE.smtx...\n");
        return 2;
    }
    setenv("HL_NUM_THREADS", "1", 1);
    try {
        for (int i = 1; i < argc; i++) {
            if (!compare(argv[i])) {
                throw sparse::Error(std::string(argv[i]) + ": a result is wrong");
            }
        }
    } catch (const std::exception &error) {
        std::fprintf(stderr, "bench_eigen: %s\n", error.what());
        return 1;
    }
    return 0;
}
