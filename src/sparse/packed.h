#ifndef SPILLWAY_SPARSE_PACKED_H
#define SPILLWAY_SPARSE_PACKED_H

/** \file
 * A copy of W or of its pattern in the order that a kernel wants, and the calls to that kernel.
 */

#include <memory>

#include "sparse/chunks.h"
#include "sparse/planner.h"
#include "sparse/segments.h"

namespace spillway::sparse {

/** What the pool of a choice's kernel takes, at most. */
struct Scratch {
    int64_t slot_bytes;
    int64_t slots;
};

Scratch scratch_of(const Choice &choice, int batch);

int64_t count_packed_bytes(const Pattern &pattern, const Choice &choice);

/** Each task of a product packs its strip again, so there are no more than keep the threads busy. */
int bands_per_task(int bands, int64_t strips, int threads);

class PackedProduct {
public:
    PackedProduct(const Pattern &pattern, const Choice &choice);

    int64_t bytes() const;

    /** Brings the packed values up to date. */
    void refresh(const Matrix &matrix, const Choice &choice);

    void run(const Choice &choice, halide_buffer_t *x, halide_buffer_t *bias, bool relu, halide_buffer_t *y);

private:
    Segments segments;
    RawBuffer fields, columns, entries, values;
    uint64_t version = 0;
    int64_t size;
};

class PackedDots {
public:
    PackedDots(const Pattern &pattern, const Choice &choice);

    int64_t bytes() const;

    /** The pattern's first row and column stand for these features of dY and X. */
    struct Origin {
        int row = 0;
        int column = 0;
    };

    void run(const Choice &choice, halide_buffer_t *x, halide_buffer_t *dy, Origin origin, bool add,
             halide_buffer_t *dw);

private:
    Chunks chunks;

    RawBuffer fields, places, origins, dots;
    int64_t size;
};

}  // namespace spillway::sparse

#endif
