#ifndef SPILLWAY_GENERATORS_DOTS_H
#define SPILLWAY_GENERATORS_DOTS_H

/** \file
 * The inputs of the gradW kernels (SDDMM), in cpu/dots.cpp, gpu/dots.cpp and gpu/patches.cpp. For each nonzero of W,
 * they take the dot product over the batch of its row's dY and its column's X. The pattern is run-time data, as
 * src/sparse/pack/chunks.h packs it, so one compiled kernel serves every pattern. All chunks have the same size, so no
 * loop's extent has to be loaded.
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
    /** The number of parts that the batch is cut into, which a GPU's patches sum separately. */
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
    /** Where panels and partial sums are stored. */
    Halide::MemoryType scratch;
};

}  // namespace spillway::sparse::stages

#endif
