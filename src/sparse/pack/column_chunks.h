#ifndef SPILLWAY_SPARSE_PACK_COLUMN_CHUNKS_H
#define SPILLWAY_SPARSE_PACK_COLUMN_CHUNKS_H

/** \file
 * The order in which the backward pass visits W. A chunk is `ways` consecutive entries of one column. A task has whole
 * columns, so a sum of dX is the same whichever it falls in, and takes their chunks by partition of rows.
 */

#include "sparse/pack/format.h"

namespace spillway::sparse {

struct ColumnChunks {
    int per_task = 0;
    /** The most that a task has, rounded up to cache lines. */
    int task_columns = 0;
    /** Each task's first column, which starts a cache line, and then the number of columns. */
    std::vector<int32_t> starts;
    /** (field, chunk, task): the column within the task, and each way's row. Padding has the row past the last. */
    std::vector<int32_t> fields;
    /** (way, chunk, task): the pattern's entry there, or -1; and for each entry, its place among those. */
    std::vector<int32_t> entries, places;

    int tasks() const {
        return static_cast<int>(starts.size()) - 1;
    }
};

/** W must have a cache line of columns. Makes fewer tasks than the format has if equal ones would be mostly padding. */
ColumnChunks pack_column_chunks(const Pattern &pattern, const Format &format);

}  // namespace spillway::sparse

#endif
