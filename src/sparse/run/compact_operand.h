#ifndef SPILLWAY_SPARSE_RUN_COMPACT_OPERAND_H
#define SPILLWAY_SPARSE_RUN_COMPACT_OPERAND_H

#include "sparse/run/loan.h"

namespace spillway::sparse {

/** An operand on the host as a kernel sees it under a Compaction: `compact_samples` at a time, with only the features
 * that are kept. */
class CompactOperand {
public:
    CompactOperand(const LayerCall &its_call, const Argument &operand, const std::vector<int32_t> &features);

    /** The samples from `first`, with their values, or as somewhere to write them. */
    // @{
    Argument gather(int first) const;
    Argument slice(int first) const;
    // @}

    /** Puts a slice that has been written in its place. `others` has the value of each feature that was not kept, in
     * the operand's type, or is null for zeros. */
    void scatter(int first, const void *others) const;

private:
    Argument of_whole(int first) const;

    const LayerCall &call;
    Argument whole;
    const std::vector<int32_t> &kept;
    std::optional<Loan> loan;
};

}  // namespace spillway::sparse

#endif
