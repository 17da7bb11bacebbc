#ifndef SPILLWAY_SPARSE_CHUNKS_H
#define SPILLWAY_SPARSE_CHUNKS_H

/** \file
 * The order in which gradW visits W. A chunk is `ways` consecutive tiles of one row, which share
 * their loads of dY. Chunks go by band of rows, then by partition of columns.
 */

#include "sparse/kernel_shape.h"
#include "sparse/tiles.h"

namespace spillway::sparse {

struct ChunkFormat {
    KernelShape shape;
    int partition_columns = INT32_MAX;
};

/** Equal shares of the chunks, and the part of W that each one's panels must cover. */
struct ChunkTasks {
    int chunks = 0;  // of each
    int rows = 1;    // the most that any spans
    int columns = 1;
    std::vector<int32_t> origins;  // (least row | least column, task)
};

struct Chunks {
    int count = 0;
    int fields_per_chunk = 0;
    /** (field, chunk). A row's last chunk repeats its last column. */
    std::vector<int32_t> fields;
    /** For each entry of the pattern, its place among the kernel's dots. */
    std::vector<int32_t> places;
    /** Once there are tasks, `fields` count from their origins. */
    ChunkTasks tasks = {};
};

Chunks pack_chunks(const Tiles &tiles, const ChunkFormat &format, int nonzeros);

int64_t count_chunks(const Tiles &tiles, const ChunkFormat &format);

/** Divides the chunks into equal tasks. The last chunk repeats to fill them. */
void share_chunks(Chunks &chunks, int tasks);

}  // namespace spillway::sparse

#endif
