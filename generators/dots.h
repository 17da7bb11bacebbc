#ifndef SPILLWAY_GENERATORS_DOTS_H
#define SPILLWAY_GENERATORS_DOTS_H

/** \file
 * gradW: for each entry of W, the dot product of its row's dY and its column's X over the batch. The
 * entries are run-time data, as src/sparse/pack/chunks.h packs them. No loop depends on them.
 */

#include "operand.h"

namespace spillway::sparse::stages {

struct PackedChunks {
    Halide::ImageParam chunks;  // (field, chunk), or of patches, (thread, field and patch)
    Expr count;
    /** Added to every row and column, so that one packing serves each tile of a dense gradient. */
    Expr first_row;
    Expr first_column;
};

/** How the chunks are divided into equal tasks, or a GPU's patches. A chunk's row and columns count from its task's
 * origin. */
struct SharedChunks {
    Func origins;  // (least row | least column, task)
    Expr chunks;   // of each task
    Expr rows;     // the most that a task spans
    Expr columns;
    Expr count;
    /** Of the batch, which a GPU's patches sum apart. */
    Expr parts;
};

/** All that the stages of dots are given. Their result is of (entry, unit of the task, task), where a unit is `depth`
 * chunks, each of (way, row of the tile). On a GPU it is of (entry, chunk, part).
 */
struct DotsJob {
    PackedChunks w;
    SharedChunks tasks;
    Operand x;
    Operand dy;
    Processor processor;
    KernelShape shape;
    /** Of panels and partial sums. */
    Halide::MemoryType scratch;
};

}  // namespace spillway::sparse::stages

#endif
