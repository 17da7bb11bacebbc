#include "cpu/transposition.h"

#include "cpu/tuning.h"

namespace spillway::sparse::stages {

Transposition::Transposition(const std::string &name, const Processor &processor, int its_length, const Source &source,
                             const std::vector<Var> &tile)
    : lanes(processor.lanes), length(its_length), outer(tile), loaded(name + "_loaded"), flipped(name + "_flipped") {
    const auto at = [&](const Func &stage, const Expr &its_lane, const Expr &its_row) {
        return stage(with_outer({its_lane, four, its_row}, outer));
    };
    at(loaded, lane, row) = source(lane / 4 * 4 + row, four * 4 + lane % 4);
    at(flipped, lane, row) =
        processor.is_tuned
            ? transpose_fours({at(loaded, lane, 0), at(loaded, lane, 1), at(loaded, lane, 2), at(loaded, lane, 3)}, row)
            : lane_by_lane(lane, lanes, [&](int each) -> Expr { return at(loaded, each / 4 * 4 + row, each % 4); });
}

Expr Transposition::operator()(const Expr &across, const Expr &along, std::vector<Expr> tile) const {
    tile.insert(tile.begin(), {across, along / 4, along % 4});
    return flipped(tile);
}

void Transposition::schedule(const Halide::LoopLevel &each_tile) {
    for (Func stage : {loaded, flipped}) {
        stage.compute_at(each_tile).store_in(Halide::MemoryType::Stack);
        stage.bound(lane, 0, lanes).bound(four, 0, length / 4).bound(row, 0, 4).unroll(four).unroll(row);
        for (const Var &each : outer) {
            stage.bound_extent(each, 1);
        }
    }
    loaded.vectorize(lane, 4).unroll(lane);
    flipped.vectorize(lane).reorder(lane, row, four);
}

}  // namespace spillway::sparse::stages
