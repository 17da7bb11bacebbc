#ifndef SPILLWAY_SPARSE_CHECKS_H
#define SPILLWAY_SPARSE_CHECKS_H

/** \file
 * What a layer asks of its arguments. Each throws Error, and names the operand as the docs do.
 */

#include <spillway/sparse/layer.h>

namespace spillway::sparse {

void check_options(const Pattern &pattern, const LayerOptions &options);

void check_same_shape(const Pattern &before, const Pattern &after);

void check_input(const char *name, const Tensor &tensor, int batch, int features, Type type, Device device);

/** Also that it can be written, and that its elements are distinct. */
void check_output(const char *name, const Tensor &tensor, int batch, int features, Type type, Device device);

/** Of a bias or its gradient, whose features must be adjacent. */
void check_adjacent(const char *name, const Tensor &tensor);

void check_apart(const char *input_name, const Tensor &input, const char *output_name, const Tensor &output);

bool has_same_memory(const Tensor &a, const Tensor &b);

/** For a pointwise kernel, whose output may be its input, but may not otherwise overlap it. */
void check_same_or_apart(const char *input_name, const Tensor &input, const char *output_name, const Tensor &output);

void check_pattern(const char *name, const Matrix &matrix, const Pattern &expected);

}  // namespace spillway::sparse

#endif
