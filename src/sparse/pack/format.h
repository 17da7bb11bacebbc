#ifndef SPILLWAY_SPARSE_PACK_FORMAT_H
#define SPILLWAY_SPARSE_PACK_FORMAT_H

/** \file
 * A Format holds everything that decides how a pattern is packed. Plans whose formats have the same key share one
 * packed copy of W. The functions here count that copy's bytes without making it, so that the planner can keep to a
 * budget.
 */

#include <tuple>

#include <spillway/sparse/plan.h>
#include <spillway/sparse/tensor.h>

#include "sparse/pack/tiles.h"

namespace spillway::sparse {

struct Format {
    /** gradW's format is chunks.h's. The others' is segments.h's. */
    Pass pass = Pass::Forward;
    Tiling tiling;
    KernelShape shape;
    int partition_columns = INT32_MAX;
    /** A GPU's segments are shares.h's, and if it has panels, its chunks are patches (chunks.h). */
    bool for_gpu = false;
    Type type = Type::Float32;
    /** Whether the values never change. One bit for each, to tell it from padding, is then kept in place of its
     * index. */
    bool is_frozen = false;
    bool may_use_spans = true;
    /** On a GPU: the rows of each band, or the most that a patch spans. */
    int band_height = 0;

    bool has_patches() const {
        return for_gpu && pass == Pass::GradW && shape.has_panel;
    }

    /** Whether new values can be copied in a piece at a time, which takes no index for each. */
    bool has_spans() const {
        return may_use_spans && pass == Pass::Forward && tiling.is_elementwise() && !for_gpu && type == Type::Float32 &&
               !is_frozen && shape.window == 0;
    }

    /** What the packed values are stored as. */
    Type value_type() const {
        return shape.has_wide_values ? Type::Float32 : type;
    }

    /** Equal for a layer's formats that can share a packed copy. Chunks hold no values, and so have no type. */
    auto key() const {
        const bool is_dots = pass == Pass::GradW;
        return std::tuple(pass, tiling.key(), shape.ways, shape.band_rows, shape.depth, partition_columns,
                          is_dots ? chunk::fields(shape) : shape.columns_per_word, !is_dots && shape.is_direct,
                          is_dots ? Type::Float32 : type, shape.has_slabs, shape.window, band_height);
    }
};

using FormatKey = decltype(Format().key());

constexpr int64_t bytes_of(Type type) {
    return type == Type::Float32 ? 4 : 2;
}

struct Segments;

struct PackedSize {
    int64_t bytes;
    /** The sums that gradW's kernel writes, before they are put in the pattern's order. */
    int64_t dots;
    /** For a product, the numbers of steps and segments, padding included. */
    int64_t steps = 0;
    int64_t segments = 0;
};

/** Counts what a packing would take. Its time grows with the number of nonzeros. */
PackedSize count_packed(const Pattern &pattern, const Format &format);

int64_t dots_of(int64_t chunks, const Format &format);
int64_t packed_bytes_of(const Segments &counts, const Format &format);
int64_t packed_bytes_of(int64_t chunks, int nonzeros, const Format &format);

}  // namespace spillway::sparse

#endif
