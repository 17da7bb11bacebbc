#ifndef SPILLWAY_SPARSE_PASSES_H
#define SPILLWAY_SPARSE_PASSES_H

#include <list>

#include "sparse/packed.h"

namespace spillway::sparse {

/** The three passes on one pattern: their plans, and the packed copies of those that have run. The
 * operands have been checked. */
class Passes {
public:
    Passes(const Pattern &weights, const LayerOptions &chosen, BackEnd device);

    /** Forward or gradA. */
    void multiply(Pass pass, Schedule forced, const Matrix &weights, const Tensor &x, const Epilogue &epilogue,
                  Tensor &y);

    void grad_w(Schedule forced, const Tensor &x, const Tensor &dy, PackedDots::Origin origin, Matrix &dw, Write write);

    void drop_copies(Pass pass);

    int64_t packed_bytes() const;

    Pattern pattern;
    Planner planner;

private:
    /** The most recently used first. */
    template<typename Packed>
    using Copies = std::list<std::pair<PackingKey, Packed>>;

    template<typename Packed>
    Packed &packed_for(const Choice &choice, Copies<Packed> &copies);

    /** Holds the pools of the kernels that `run` calls to the plan's scratch. */
    void within_budget(const Choice &choice, int batch, const std::function<void()> &run);

    LayerOptions options;
    BackEnd back_end;
    Copies<PackedProduct> forward_copies, grad_a_copies;
    Copies<PackedDots> grad_w_copies;
    RawBuffer no_bias;
    RawBuffer workspace;
};

}  // namespace spillway::sparse

#endif
