#ifndef SPILLWAY_EXAMPLES_SPARSE_PIPELINES_H
#define SPILLWAY_EXAMPLES_SPARSE_PIPELINES_H

/** \file
 * Sparse layers under the schedules of pipelines.h. Activations are feature-major Funcs of (sample, feature).
 */

#include <spillway/sparse/matrix.h>
#include <spillway/sparse/plan.h>

#include "pipelines/pipelines.h"

namespace spillway::workloads {

/** Fused, it is the layer's own pass. Stage by stage, it is plain loops over CSR, which need no scratch. */
Halide::Func sparse_pass(sparse::Pass pass, const sparse::Matrix &w, const Halide::Func &x, const Halide::Func &dy,
                         int batch, const PipelineSchedule &schedule);

/** Two layers with a ReLU between. Fused, a block or task holds the hidden activations of 16 samples. */
Halide::Func two_layers(const sparse::Matrix &first, const sparse::Matrix &second, const Halide::Func &x,
                        const PipelineSchedule &schedule);

}  // namespace spillway::workloads

#endif
