// The parts of product.h that more than one product uses: the types of the packed arrays, and a CPU's loop over the
// steps of a segment.

#include "product.h"

#include "sparse/pack/columns.h"

namespace spillway::sparse::stages {

Halide::Type column_type(const KernelShape &shape) {
    return shape.column_bits() == 32 && shape.columns_per_word == 1 ? Halide::Int(32)
                                                                    : Halide::UInt(8 * column_word_bytes(shape));
}

PackedMatrix packed_matrix(const Halide::ImageParam &segments, const Halide::ImageParam &columns, const Func &values,
                           const KernelShape &shape) {
    return {segments,
            columns,
            values,
            segments.dim(1).extent(),
            segments.dim(2).extent(),
            columns.dim(0).extent() / (shape.ways / shape.columns_per_word)};
}

SegmentWalk walk_segment(const PackedMatrix &w, const KernelShape &shape, const Expr &segment, const Expr &band,
                         const Expr &way, const Expr &row_of_tile) {
    RDom domain({{0, shape.tile.columns}, {0, w.steps}}, "step");
    const Expr in_tile = domain.x;
    // An RDom's bounds can't depend on data. Halide turns this predicate into the loop's bound, but only
    // with the `min`, and only if no Func is computed inside the loop.
    domain.where(domain.y < min(w.segments(segment::steps, segment, band), w.steps));
    const Expr step = unsafe_promise_clamped(w.segments(segment::first_step, segment, band) + domain.y, 0, w.steps - 1);
    const Expr position = ((step * shape.tile.columns + in_tile) * shape.tile.rows + row_of_tile) * shape.ways + way;
    const auto column = [=](const Expr &its_way) {
        const int sharing = shape.columns_per_word;
        const Expr word = w.columns(step * (shape.ways / sharing) + its_way / sharing);
        if (sharing == 1) {
            return Halide::cast<int32_t>(word) + in_tile;
        }
        const Expr mask = Halide::Internal::make_const(word.type(), (uint64_t{1} << shape.column_bits()) - 1);
        return Halide::cast<int32_t>((word >> Halide::cast(word.type(), its_way % sharing * shape.column_bits())) &
                                     mask) +
               in_tile;
    };
    return {domain, column, position};
}

}  // namespace spillway::sparse::stages
