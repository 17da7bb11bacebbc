#ifndef SPILLWAY_SPARSE_RUN_NON_FINITE_H
#define SPILLWAY_SPARSE_RUN_NON_FINITE_H

/** \file
 * A dense plan multiplies by zeros that W does not store, which turns one Inf or NaN into NaN at every output of its
 * sample. So the host computes those samples from W's own entries. That takes no second plan or packed copy, and
 * leaves the other samples' bits as they would have been.
 */

#include "sparse/data/contents.h"
#include "sparse/pack/format.h"
#include "sparse/run/loan.h"

namespace spillway::sparse {

/** The samples that hold Inf or NaN, in order. If X is on a GPU, this waits for it. */
std::vector<int> find_non_finite_samples(const Tensor &x);

/** The same as a flag for each sample, in scratch on the call's device, which the host does not wait for. */
class NonFiniteSamples {
    Loan loan;

public:
    /** X must not be empty. */
    NonFiniteSamples(LayerCall &call, const Tensor &x);

    const Argument input, flags;
};

/** The results of forward or gradA for some of the samples. */
class SampleResults {
public:
    SampleResults(std::vector<int> chosen, const Matrix &weights, const Tiling &tiling, const Tensor &x,
                  const Epilogue &epilogue);

    /** Replaces those samples of Y. On a CPU, it can't fail. */
    void write_to(Tensor &y) const;

private:
    std::vector<int> samples;
    /** Sample by sample. */
    std::vector<float> results;
};

}  // namespace spillway::sparse

#endif
