#ifndef SPILLWAY_SPARSE_RUN_DOTS_H
#define SPILLWAY_SPARSE_RUN_DOTS_H

/** \file
 * gradW: W's pattern in the order that a kernel wants, and the calls to that kernel.
 */

#include "sparse/pack/chunks.h"
#include "sparse/plan/planner.h"
#include "sparse/run/loan.h"

namespace spillway::sparse {

/** The pattern's first row and column stand for these features of dY and X. */
struct Origin {
    int row = 0;
    int column = 0;
};

/** Never changes. On a CPU, it is for one number of tasks. */
class PackedDots {
public:
    PackedDots(const Pattern &pattern, const Format &chosen, int threads);

    /** The same chunks, shared among another number of threads. */
    PackedDots(const PackedDots &other, int threads);

    int64_t bytes() const;

    bool suits(int threads) const;

    /** The operands have been checked, and neither they nor dW are empty. A GPU sums the batch in `parts`.
     * `pool_bytes` is as with_pool takes it. `before_writing` is called when the sums are ready, and nothing
     * that may fail is left but a GPU itself. */
    void run(LayerCall &call, const Choice &choice, int parts, int64_t pool_bytes, const Tensor &x, const Tensor &dy,
             Origin origin, Matrix &dw, Write write, const std::function<void()> &before_writing) const;

private:
    void share_among(int threads);
    int tasks_for(int threads) const;

    Format format;
    Chunks chunks;
    std::shared_ptr<const Storage> places;
    /** Over the vectors in `chunks`. */
    std::unique_ptr<const Storage> fields, origins;
};

}  // namespace spillway::sparse

#endif
