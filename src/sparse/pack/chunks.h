#ifndef SPILLWAY_SPARSE_PACK_CHUNKS_H
#define SPILLWAY_SPARSE_PACK_CHUNKS_H

/** \file
 * The order in which gradW visits W. A chunk is `ways` consecutive tiles of one row, which share
 * their loads of dY. Chunks go by band of rows, then by partition of columns.
 */

#include "sparse/pack/format.h"

namespace spillway::sparse {

/** Equal shares of the chunks, and the part of W that each one's panels must cover. */
struct ChunkTasks {
    int chunks = 0;  // of each
    int rows = 1;    // the most that any spans
    int columns = 1;
    std::vector<int32_t> origins;  // (least row | least column, task)

    int count() const {
        return static_cast<int>(origins.size() / 2);
    }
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

struct Chunk {
    int32_t partition;
    int32_t row;    // of tiles
    int32_t first;  // tile
    int32_t length;
};

/** Of some rows, by partition. A chunk may reach into the partitions beside its own, which costs less than padding at
 * each edge. */
std::vector<Chunk> chunks_in_order(const Tiles &tiles, const std::vector<int32_t> &partitions, int ways, int first_row,
                                   int end_row);

Chunks pack_chunks(const Pattern &pattern, const Format &format);

/** Of the first dimension, when a kernel is given the fields as two. */
int chunk_fields_width(const Format &format);

int64_t count_chunks(const Tiles &tiles, const Format &format);

/** Divides the chunks into equal tasks. The last chunk repeats to fill them. A GPU has its patches, or else one. */
void share_chunks(Chunks &chunks, int tasks, const Format &format);

// gradW's chunks for a GPU kernel with panels. A patch is a block's task: a chunk for each thread, from consecutive
// rows of one partition. Threads that it has none for get its last row, and columns of -1. Its panel has the
// partition's columns and then its rows, from its origin. In place of a row or a column, a field is the vector there
// that the thread reads first.
//
// Fields go by (thread, field, patch), and dots go by (way of a four, thread, four, patch). So a warp's loads and
// stores of them coalesce.

/** In chunks. */
int64_t count_patches(const Tiles &tiles, const Format &format);

Chunks pack_patches(const Tiles &tiles, int nonzeros, const Format &format);

}  // namespace spillway::sparse

#endif
