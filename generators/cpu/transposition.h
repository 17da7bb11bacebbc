#ifndef SPILLWAY_GENERATORS_CPU_TRANSPOSITION_H
#define SPILLWAY_GENERATORS_CPU_TRANSPOSITION_H

#include "operand.h"

namespace spillway::sparse::stages {

/** A tile that is loaded along one dimension, in fours, and read across the other, in vectors. The loads place each
 * four, so all shuffles are within 128 bits, where x86's are cheapest. */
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
