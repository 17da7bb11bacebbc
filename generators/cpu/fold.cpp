#include "cpu/fold.h"

namespace spillway::sparse::stages {

Fold::Fold(int its_lanes, int its_count, const std::function<Expr(int, const Expr &)> &vectors,
           const std::vector<Var> &outer)
    : lanes(its_lanes), count(its_count) {
    const auto add_halves = [&](const std::function<Expr(int, int)> &each) {
        return lane_by_lane(lane, lanes, [&](int i) { return each(i, 0); }) +
               lane_by_lane(lane, lanes, [&](int i) { return each(i, 2); });
    };
    pairs(with_outer({lane, group}, outer)) =
        add_halves([&](int i, int half) { return vectors(i / 4 * 4 + i % 4 / 2 + half, 2 * group + i % 2); });
    quads(with_outer({lane, group}, outer)) = add_halves([&](int i, int half) -> Expr {
        return pairs(with_outer({i / 4 * 4 + i % 2 + half, 2 * group + i % 4 / 2}, outer));
    });
    if (has_eights()) {
        eights(with_outer({lane, group}, outer)) = add_halves([&](int i, int half) -> Expr {
            return quads(with_outer({i / 8 * 4 + i % 4 + half * 4, 2 * group + i / 4 % 2}, outer));
        });
    }
}

Expr Fold::operator()(const Expr &vector, const std::vector<Expr> &outer) const {
    const int width = has_eights() ? 8 : 4;
    const Func &last = has_eights() ? eights : quads;
    Expr sum = 0.0F;
    for (int first = 0; first < lanes; first += width) {
        sum += lane_by_lane(vector, count, [&](int i) -> Expr {
            return last(with_outer({first + i % width, i / width}, outer));
        });
    }
    return sum;
}

void Fold::schedule_stages(const Halide::LoopLevel &level, bool by_fours) {
    for (Func stage : has_eights() ? std::vector{pairs, quads, eights} : std::vector{pairs, quads}) {
        stage.compute_at(level)
            .store_in(Halide::MemoryType::Register)
            .bound(lane, 0, lanes)
            .vectorize(lane)
            .unroll(group);
        const std::vector<Var> args = stage.args();
        std::for_each(args.begin() + 2, args.end(), [&](const Var &each) { stage.bound_extent(each, 1); });
    }
    if (by_fours) {
        pairs.compute_at(quads, group).bound_extent(group, 2);
    } else {
        pairs.bound(group, 0, count / 2);
    }
    quads.bound(group, 0, count / 4);
    if (has_eights()) {
        eights.bound(group, 0, count / 8);
    }
}

void Fold::schedule(const Halide::LoopLevel &level) {
    schedule_stages(level, false);
}

Halide::LoopLevel Fold::schedule_by_fours(const Halide::LoopLevel &level) {
    schedule_stages(level, true);
    return {quads, group};
}

}  // namespace spillway::sparse::stages
