#include "product.h"

namespace spillway::sparse::stages {

SegmentWalk walk_segment(const PackedMatrix &w, const KernelShape &shape, const Expr &segment, const Expr &band,
                         const Expr &way, const Expr &row_of_tile, const Expr &in_unit) {
    // An RDom's bounds can't depend on data. Halide turns this predicate into the loop's bound, but only
    // with the `min`, and only if no Func is computed inside the loop.
    const bool is_deep = shape.depth > 1;  // then a tile has one column
    const Expr units = w.steps / shape.depth;
    RDom domain({{0, is_deep && !in_unit.defined() ? shape.depth : shape.tile.columns}, {0, units}}, "step");
    const Expr in_tile = is_deep ? Expr(0) : Expr(domain.x);
    domain.where(domain.y < min(w.segments(segment::steps, segment, band), units));
    const Expr unit = unsafe_promise_clamped(w.segments(segment::first_step, segment, band) + domain.y, 0, units - 1);
    const Expr step = unit * shape.depth + (!is_deep ? Expr(0) : in_unit.defined() ? in_unit : Expr(domain.x));
    const Expr position = ((step * shape.tile.columns + in_tile) * shape.tile.rows + row_of_tile) * shape.ways + way;
    const auto column = [=](const Expr &its_way) {
        const int sharing = shape.columns_per_word;
        const Expr word = w.columns(step * (shape.ways / sharing) + its_way / sharing);
        if (sharing == 1) {
            return word + in_tile;
        }
        const Expr mask = Halide::Internal::make_const(word.type(), (uint64_t{1} << shape.column_bits()) - 1);
        return Halide::cast<int32_t>((word >> Halide::cast(word.type(), its_way % sharing * shape.column_bits())) &
                                     mask) +
               in_tile;
    };
    return {domain, column, w.values(position)};
}

}  // namespace spillway::sparse::stages
