#ifndef SPILLWAY_SPARSE_LAYER_H
#define SPILLWAY_SPARSE_LAYER_H

/** \file
 * A sparse fully connected layer. Needs no libHalide: link Spillway::Sparse.
 */

#include <memory>
#include <vector>

#include <spillway/sparse/pattern.h>

namespace spillway::sparse {

struct Segments;

/** W is [out, in]: its pattern has a row for each output and a column for each input. */
class Layer {
public:
    /** `values` has one value for each of the pattern's entries, in its order. */
    Layer(Pattern pattern, const std::vector<float> &values);

    /** Y = X Wᵀ, feature-major: X is `in` rows of `batch` samples, and Y is `out` such rows. */
    void forward(const std::vector<float> &x, int batch, std::vector<float> &y) const;

private:
    Pattern weight_pattern;
    std::vector<float> packed_values;
    std::shared_ptr<const Segments> segments;
};

}  // namespace spillway::sparse

#endif
