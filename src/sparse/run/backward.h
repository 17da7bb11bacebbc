#ifndef SPILLWAY_SPARSE_RUN_BACKWARD_H
#define SPILLWAY_SPARSE_RUN_BACKWARD_H

/** \file
 * Both gradients at once: W's pattern in the order that the kernel wants, and the calls to that kernel.
 */

#include "sparse/pack/column_chunks.h"
#include "sparse/plan/planner.h"
#include "sparse/run/spares.h"

namespace spillway::sparse {

/** Never changes. The values are kept apart from it, as a product's are. */
class PackedBackward {
public:
    PackedBackward(const Pattern &pattern, const Format &chosen);

    int64_t bytes() const;

    std::shared_ptr<Storage> new_values() const;
    void pack_values(Call &call, int threads, const Matrix &weights, Storage &values) const;

    /** The operands have been checked, are batch-major, and are not empty. */
    void run(Call &call, Spares &spares, const Choice &choice, const Storage &values, const Tensor &x, const Tensor &dy,
             Tensor &dx, Matrix &dw, Write write) const;

private:
    PackedBackward(ColumnChunks chunks, const Format &chosen);

    Format format;
    int per_task, task_count, task_columns, value_count;
    Storage starts, fields, entries, places;
};

}  // namespace spillway::sparse

#endif
