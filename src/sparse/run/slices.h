#ifndef SPILLWAY_SPARSE_RUN_SLICES_H
#define SPILLWAY_SPARSE_RUN_SLICES_H

/** \file
 * A GPU's kernels count in 32 bits, which is faster, so they can't take an operand that spans 2 GiB. On CUDA such a
 * pass runs on one slice of the batch at a time.
 */

#include "sparse/run/call.h"

namespace spillway::sparse {

/** The most that a slice has of each operand, unless that is less than one sample. */
constexpr int64_t slice_bytes = int64_t{1} << 28;

struct Sliced {
    enum class Use { Read, Write, Both };

    const Tensor &tensor;
    Use use = Use::Read;
};

using SlicePass = std::function<void(std::vector<Tensor> &slices, bool is_first)>;

bool needs_slices(const LayerCall &call, std::initializer_list<const Tensor *> operands);

/** Runs `pass` on each slice of operands that have the same batch. A slice whose own elements are too far apart passes
 * through scratch. */
void in_slices(LayerCall &call, const std::vector<Sliced> &operands, const SlicePass &pass);

/** Copies between (sample, feature) arrays on CUDA, of any span. The target may have more features, which repeat the
 * last. */
void copy_on_cuda(LayerCall &call, const Argument &from, const Argument &to);

}  // namespace spillway::sparse

#endif
