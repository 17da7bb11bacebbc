#ifndef SPILLWAY_GENERATORS_NUMBERS_H
#define SPILLWAY_GENERATORS_NUMBERS_H

/** \file
 * Conversions between float32 and the 16-bit types, and comparisons that must be right for Inf and NaN. They work on
 * the values' bits, because Halide's OpenCL back end has no 16-bit floats without an extension, and every back end may
 * assume that a float is neither Inf nor NaN.
 */

#include "operand.h"

namespace spillway::sparse::stages {

/** float32, or the uint16 that holds a 16-bit type's bits. */
Halide::Type stored_type(Type type);

Expr widen(const Expr &stored, Type type, const Halide::Target &target);

/** Rounds to the nearest, with ties to even. */
Expr narrow(const Expr &value, Type type, const Halide::Target &target);

/** Whether a float32 is NaN. */
Expr is_nan_bits(const Expr &value);

/** Whether a stored value is Inf or NaN. */
Expr is_non_finite(const Expr &stored, Type type);

/** max(value, 0) if `enabled`, and else the value. NaN stays. */
Expr rectify(const Expr &value, const Expr &enabled);

/** `value`, or 0 if `factor` is, so that their product drops Inf and NaN. */
Expr unless_zero(const Expr &factor, const Expr &value);

/** Whether a stored value is at most 0, which is false of NaN. */
Expr is_cut_off(const Expr &stored, Type type);

}  // namespace spillway::sparse::stages

#endif
