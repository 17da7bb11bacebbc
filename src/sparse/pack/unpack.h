#ifndef SPILLWAY_SPARSE_PACK_UNPACK_H
#define SPILLWAY_SPARSE_PACK_UNPACK_H

#include <functional>

#include "sparse/pack/segments.h"

namespace spillway::sparse {

/** Calls `visit` on each position among the packed values of the forward pass that `is_stored` marks, with its row
 * in W and its column along the diagonal. `column_at` reads Segments::columns. */
void visit_stored(const Segments &counts, const int32_t *fields, const std::function<int32_t(int64_t)> &column_at,
                  const std::vector<bool> &is_stored, const Format &format,
                  const std::function<void(size_t position, int32_t row, int32_t column)> &visit);

}  // namespace spillway::sparse

#endif
