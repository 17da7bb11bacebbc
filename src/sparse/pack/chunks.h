#ifndef SPILLWAY_SPARSE_PACK_CHUNKS_H
#define SPILLWAY_SPARSE_PACK_CHUNKS_H

/** \file
 * The packed form of W's pattern for gradW (SDDMM), in the terms of shape.h. A *chunk* is `ways` consecutive tiles of
 * one row, whose dot products share their loads of dY. Chunks are ordered by band and then by partition, so that the
 * parts of X and dY in use stay in the cache. The kernel writes its sums in that order, and a gather then puts them in
 * the pattern's. All chunks cost the same, so a CPU's threads get equal numbers of them.
 *
 * A GPU kernel with panels groups chunks into *patches*. A patch is one block's work: a chunk for each thread, from
 * consecutive rows of one partition. The block copies only that part of X and dY to shared memory.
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

/** Cuts a range of rows into chunks, ordered by partition. A chunk may reach into the partitions beside its own, which
 * costs less than padding at each edge. */
std::vector<Chunk> chunks_in_order(const Tiles &tiles, const std::vector<int32_t> &partitions, int ways, int first_row,
                                   int end_row);

Chunks pack_chunks(const Pattern &pattern, const Format &format);

/** The extent of the first dimension, when a kernel is given the fields as a two-dimensional array. */
int chunk_fields_width(const Format &format);

int64_t count_chunks(const Tiles &tiles, const Format &format);

/** Divides the chunks into equal tasks. The last chunk repeats to fill them. A GPU has its patches, or else one. */
void share_chunks(Chunks &chunks, int tasks, const Format &format);

/** The number of chunks once they are padded to whole patches. */
int64_t count_patches(const Tiles &tiles, const Format &format);

/** Packs the chunks as patches. A thread that has no chunk gets the patch's last row, and columns of -1. A patch's
 * panel has the partition's columns and then the patch's rows, from its origin. In place of a row or a column, a field
 * holds the vector of that panel which the thread reads first.
 *
 * Fields are ordered by (thread, field, patch), and dots by (way within a group of four, thread, group, patch), so that
 * a warp's loads and stores of them coalesce. */
Chunks pack_patches(const Tiles &tiles, int nonzeros, const Format &format);

}  // namespace spillway::sparse

#endif
