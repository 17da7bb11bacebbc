#ifndef SPILLWAY_SPARSE_RUN_OPERANDS_H
#define SPILLWAY_SPARSE_RUN_OPERANDS_H

/** \file
 * What a call asks of its operands, and what it tells the planner of them. Each check throws Error, and names the
 * operand as the docs do.
 */

#include "sparse/data/contents.h"
#include "sparse/run/call.h"

namespace spillway::sparse {

/** The type that a pass runs in. If the two tensors differ, the one without the layer's `usual` type is taken to be
 * wrong. */
Type type_of_pass(const Tensor &a, const Tensor &b, Type usual);

/** Both check that the call's device can reach the array. The second also checks that it can be written, and that its
 * elements are distinct. */
// @{
void check_readable(const LayerCall &call, const char *name, const Storage &array);
void check_writable(const LayerCall &call, const char *name, const Storage &array);
// @}

/** The same, with the shape and the type. */
// @{
void check_input(const LayerCall &call, const char *name, const Tensor &tensor, int batch, int features, Type type);
void check_output(const LayerCall &call, const char *name, const Tensor &tensor, int batch, int features, Type type);
// @}

/** Checks that the features of a bias, or of its gradient, are adjacent. */
void check_adjacent(const char *name, const Tensor &tensor);

void check_apart(const char *input_name, const Storage &input, const char *output_name, const Storage &output);

/** For a pointwise kernel, whose output may be its input, but may not otherwise overlap it. */
bool is_in_place(const char *input_name, const Storage &input, const char *output_name, const Storage &output);

void check_forward(const LayerCall &call, const Tensor &x, int inputs, const Tensor &y, int outputs,
                   const Epilogue &epilogue, Type usual);

/** All that each pass asks, given W. */
// @{
void check_forward(const LayerCall &call, const Matrix &w, int groups, const Tensor &x, const Tensor &y,
                   const Epilogue &epilogue, Type usual);
void check_grad_a(const LayerCall &call, const Matrix &w, int groups, const Tensor &dy, const Tensor &dx, Type usual);
void check_activations(const LayerCall &call, const Pattern &w, int groups, const Tensor &x, const Tensor &dy,
                       Type usual);
void check_grad_w(const LayerCall &call, const Pattern &w, int groups, const Tensor &x, const Tensor &dy,
                  const Matrix &dw, Type usual);
// @}

/** Checks that a W of `count` rows has one for each sample of `rows`, from `first` on. */
void check_rows(int first, const Tensor &rows, int count);

/** Whether the array starts where a GPU's vector loads can. Only a view of CUDA's memory may not. */
bool starts_a_vector(const Storage &array);

/** `rows_side` is a product's result, or gradW's dY. */
PlanRequest request_for(const LayerCall &call, Pass pass, std::initializer_list<const Tensor *> inputs,
                        const Tensor &rows_side);

}  // namespace spillway::sparse

#endif
