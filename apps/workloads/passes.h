#ifndef SPILLWAY_APPS_WORKLOADS_PASSES_H
#define SPILLWAY_APPS_WORKLOADS_PASSES_H

/** \file
 * A layer's passes by name, for the code that treats all three alike.
 */

#include <array>

#include <spillway/sparse/layer.h>

#include "workloads/reference.h"

namespace spillway::workloads {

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
