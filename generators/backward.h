#ifndef SPILLWAY_GENERATORS_BACKWARD_H
#define SPILLWAY_GENERATORS_BACKWARD_H

/** \file
 * gradA and gradW in one walk of W's transpose, as src/sparse/pack/column_chunks.h packs it.
 */

#include "operand.h"

namespace spillway::sparse::stages {

/** All that the stages are given. Their results are dX, of (sample, input), and the dots, of (position among `values`,
 * task). */
struct BackwardJob {
    Func chunks;  // (field, chunk, task)
    Func values;  // (way, chunk, task)
    /** Each task's first input, and then the number of inputs. A task has at least a cache line of them. */
    Func starts;
    /** Even. */
    Expr chunks_per_task;
    Expr tasks;
    /** The most that a task has, rounded up to cache lines. */
    Expr task_inputs;
    Operand x;
    Operand dy;
    /** What is stored in dX for a sum. */
    std::function<Expr(const Expr &sum)> finish;
    Processor processor;
    KernelShape shape;
    /** Of panels and partial sums. */
    Halide::MemoryType scratch;
};

}  // namespace spillway::sparse::stages

#endif
