#ifndef SPILLWAY_GENERATORS_CPU_TRANSPOSITION_H
#define SPILLWAY_GENERATORS_CPU_TRANSPOSITION_H

/** \file
 * Transposes a small tile in registers, between a batch-major operand and the order of a panel or of a band's sums. The
 * tile is loaded along one dimension, four elements at a time, and read across the other in whole vectors. Each load
 * puts its four elements where they are needed, so all shuffles stay within 128 bits, where x86's are cheapest.
 */

#include "operand.h"

namespace spillway::sparse::stages {

class Transposition {
public:
    using Source = std::function<Expr(const Expr &across, const Expr &along)>;

    /** `source` may also use the Vars in `tile`, which say which one it is. */
    Transposition(const std::string &name, const Processor &processor, int its_length, const Source &source,
                  const std::vector<Var> &tile);

    /** `across` is a lane, and `along` is below the length. */
    Expr operator()(const Expr &across, const Expr &along, std::vector<Expr> tile) const;

    /** Each iteration of that loop must read one tile. */
    void schedule(const Halide::LoopLevel &each_tile);

private:
    int lanes;
    int length;
    std::vector<Var> outer;
    Var lane{"lane"}, four{"four"}, row{"row"};
    Func loaded, flipped;
};

}  // namespace spillway::sparse::stages

#endif
