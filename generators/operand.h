#ifndef SPILLWAY_GENERATORS_OPERAND_H
#define SPILLWAY_GENERATORS_OPERAND_H

/** \file
 * An Operand is a dense matrix of activations as a kernel sees it: a float32 Func of (sample, feature), with what is
 * known of its strides. That lets the same stages read a buffer of any type and layout, or a Func of a user's pipeline.
 * The small helpers that all of the kernels' schedules use are here too.
 */

#include <spillway/sparse/tensor.h>
#include <spillway/spillway.h>

#include "sparse/plan/kernel.h"

namespace spillway::sparse::stages {

using Halide::Expr;
using Halide::Func;
using Halide::RDom;
using Halide::TailStrategy;
using Halide::Var;

/** What is known of a buffer's strides. Each condition is a constant, or gets a specialization. */
struct Strides {
    Expr samples_adjacent;
    Expr features_adjacent;
};

Strides strides_of(const Halide::OutputImageParam &buffer);
Strides strides_of(Layout layout);

/** Has a (sample, feature) buffer hold aligned vectors, if the shape loads those. It is a constraint, since Halide
 * forgets the alignment that a specialization proves. */
void require_vectors(Halide::OutputImageParam buffer, const KernelShape &shape);

/** A load that Halide takes to be pure, unlike a call of the ImageParam. So it can hoist a predicate that has one out
 * of the loops and Funcs within. */
Expr pure_load(const Halide::ImageParam &buffer, const std::vector<Expr> &indices);

struct Operand {
    Func values;  // (sample, feature), float32
    Expr batch;
    Expr features;
    Strides strides;
    /** What `values` reads, if that is known. */
    Halide::Parameter buffer = {};
    /** The values as they are stored, and what makes float32 of one. */
    Func stored = values;
    std::function<Expr(const Expr &)> widen = [](const Expr &value) { return value; };

    /** Read an element at coordinates that are known to be in range, but that Halide can't bound. */
    // @{
    Expr at(const Expr &sample, const Expr &feature) const;
    Expr stored_at(const Expr &sample, const Expr &feature) const;
    // @}

    /** An int32 zero that asks for the nth cache line from an element. It needs `buffer`. Halide's own directive can't
     * follow an index that is data, a line at a time. */
    Expr prefetch(const Expr &sample, const Expr &feature, const Expr &line) const;

    /** The sample to read for a lane of a vector of four that may pass the end of the batch. If the batch is a multiple
     * of four, as `wide` says, the vector stays one load. */
    Expr within_batch(const Expr &first, const Expr &lane, bool wide) const;
};

/** Schedules a stage where `condition` holds. Returns false if that leaves no other case. */
bool schedule_where(Halide::Stage stage, const Expr &condition, const std::function<void(Halide::Stage)> &schedule);

/** Joins two lists into the arguments of a call. */
template<typename Outer>
std::vector<Expr> with_outer(std::vector<Expr> inner, const std::vector<Outer> &outer) {
    inner.insert(inner.end(), outer.begin(), outer.end());
    return inner;
}

/** `each(index)`, for an index below `count` that will be vectorized. Each lane is then a scalar load and a blend,
 * where Halide would load a vector of addresses and pick it apart. */
Expr lane_by_lane(const Expr &index, int count, const std::function<Expr(int)> &each);

using sparse::processor_of;
Processor processor_of(const Halide::Target &target);

}  // namespace spillway::sparse::stages

#endif
