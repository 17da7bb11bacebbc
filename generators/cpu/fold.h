#ifndef SPILLWAY_GENERATORS_CPU_FOLD_H
#define SPILLWAY_GENERATORS_CPU_FOLD_H

/** \file
 * The last step of a CPU's dot products, which sums the lanes of each of several vectors into one vector of results.
 * Vectors are folded two at a time, by interleaving within each four lanes and adding. That takes fewer and cheaper
 * shuffles than a horizontal add of each vector.
 */

#include "operand.h"

namespace spillway::sparse::stages {

class Fold {
public:
    /** `vectors` may also use the Vars in `outer`. Their `count` is a multiple of four. */
    Fold(int its_lanes, int its_count, const std::function<Expr(int lane, const Expr &vector)> &vectors,
         const std::vector<Var> &outer);

    /** The sum of one vector's lanes. The caller must vectorize over `vector`. */
    Expr operator()(const Expr &vector, const std::vector<Expr> &outer) const;

    void schedule(const Halide::LoopLevel &level);

    /** The same, but each four vectors are folded before the next are needed, which spreads the shuffles among the
     * loads. Returns where to compute those. */
    Halide::LoopLevel schedule_by_fours(const Halide::LoopLevel &level);

private:
    void schedule_stages(const Halide::LoopLevel &level, bool by_fours);

    bool has_eights() const {
        return lanes == 16 && count % 8 == 0;
    }

    int lanes;
    int count;
    Var lane{"lane"}, group{"group"};
    Func pairs{"pairs"}, quads{"quads"}, eights{"eights"};
};

}  // namespace spillway::sparse::stages

#endif
