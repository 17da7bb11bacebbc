#ifndef SPILLWAY_SPARSE_RUN_REGROWTH_H
#define SPILLWAY_SPARSE_RUN_REGROWTH_H

/** \file
 * The gradient off the pattern, which says where new entries would help.
 */

#include "sparse/run/call.h"

namespace spillway::sparse {

using TileVisitor = std::function<void(int row, int column, const Dense &tile)>;

void visit_dense_gradient(LayerCall &call, const Tensor &x, const Tensor &dy, const LayerOptions &options,
                          const TileVisitor &visit);

/** Keeps the largest of the values off a pattern that it is shown. */
class LargestEntries {
public:
    LargestEntries(const Pattern &excluded, int count);

    void consider(int first_row, int first_column, const Dense &tile);

    Coo sorted();

private:
    struct Entry {
        float magnitude;  // -1 for NaN
        int32_t row;
        int32_t column;
        float value;
    };

    static bool comes_before(const Entry &a, const Entry &b);

    Pattern pattern;
    size_t wanted;
    std::vector<Entry> heap;  // with the last in order on top
};

}  // namespace spillway::sparse

#endif
