#include "product.h"

namespace spillway::sparse::stages {

Halide::Type column_type(const KernelShape &shape) {
    return shape.has_short_columns()     ? Halide::UInt(16)
           : shape.columns_per_word == 1 ? Halide::Int(32)
                                         : Halide::UInt(64);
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
                         const Expr &way, const Expr &row_of_tile, const Expr &in_unit) {
    // The inner loop is over the steps of a unit, or if those are single, over the columns of a tile.
    const bool loops_in_unit = shape.depth > 1 && !in_unit.defined();
    const Expr units = w.steps / shape.depth;
    RDom domain({{0, loops_in_unit ? shape.depth : shape.tile.columns}, {0, units}}, "step");
    const Expr in_tile = shape.depth > 1 ? Expr(0) : Expr(domain.x);
    Expr within = shape.depth > 1 ? in_unit : 0;
    if (loops_in_unit) {
        within = domain.x;
    }
    // An RDom's bounds can't depend on data. Halide turns this predicate into the loop's bound, but only
    // with the `min`, and only if no Func is computed inside the loop.
    domain.where(domain.y < min(w.segments(segment::steps, segment, band), units));
    const Expr unit = unsafe_promise_clamped(w.segments(segment::first_step, segment, band) + domain.y, 0, units - 1);
    const Expr step = unit * shape.depth + within;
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
    return {domain, column, w.values(position)};
}

}  // namespace spillway::sparse::stages
