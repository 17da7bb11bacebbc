#ifndef SPILLWAY_APPS_REFERENCE_H
#define SPILLWAY_APPS_REFERENCE_H

/** \file
 * The three passes as plain float64 loops, on batch-major activations, and a layer's operands to check against them.
 */

#include <array>
#include <vector>

#include <spillway/sparse/layer.h>
#include <spillway/sparse/matrix.h>
#include <spillway/sparse/tensor.h>

namespace spillway::workloads {

struct Sum {
    double value = 0;
    /** Of its terms, which is what a rounding error is in proportion to. */
    double magnitude = 0;

    void add(double term);
};

using Sums = std::vector<Sum>;

Sums reference_forward(const sparse::Matrix &w, const std::vector<float> &x, int batch, int groups = 1);
Sums reference_grad_a(const sparse::Matrix &w, const std::vector<float> &dy, int batch, int groups = 1);
Sums reference_grad_w(const sparse::Pattern &w, const std::vector<float> &x, const std::vector<float> &dy, int batch,
                      int groups = 1);

/** The largest error, over what float32 sums and one rounding to `type` allow: under 1 is right. Inf and
 * NaN must be in the same places. Each term may also be off by the fraction `of_terms`. */
double worst_error(const Sums &expected, const std::vector<float> &found, sparse::Type type = sparse::Type::Float32,
                   double of_terms = 0);

inline constexpr std::array all_passes = {sparse::Pass::Forward, sparse::Pass::GradA, sparse::Pass::GradW};

/** A pass uses only its own. */
struct Operands {
    sparse::Tensor x, dy, y, dx;
    sparse::Matrix dw;

    void run(const sparse::Layer &layer, sparse::Pass pass, const sparse::Context &context = {});

    /** Batch-major, or in the pattern's order. */
    std::vector<float> result(sparse::Pass pass) const;

    /** Of the result, as worst_error gives it. */
    double error(sparse::Pass pass, const sparse::Matrix &w, int groups = 1) const;
};

/** With results of the inputs' type, in this layout. */
Operands operands_for(const sparse::Layer &layer, const sparse::Tensor &x, const sparse::Tensor &dy,
                      sparse::Layout layout = sparse::Layout::BatchMajor);

Sums reference_of(sparse::Pass pass, const sparse::Matrix &w, const sparse::Tensor &x, const sparse::Tensor &dy,
                  int groups = 1);

}  // namespace spillway::workloads

#endif
