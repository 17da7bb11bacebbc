#ifndef SPILLWAY_SPARSE_PACK_COLUMNS_H
#define SPILLWAY_SPARSE_PACK_COLUMNS_H

/** \file
 * Encodes the column indices of Segments in the form that each kernel reads: in 32 bits, in 16, several to a word, or
 * as offsets into windows. The narrower forms save memory, and loads in the inner loop.
 */

#include <vector>

#include "sparse/pack/shape.h"

namespace spillway::sparse {

/** The bytes in one element of the kernel's array of columns. */
constexpr int column_word_bytes(const KernelShape &shape) {
    return shape.has_short_columns() ? 2 : shape.has_column_pairs || shape.columns_per_word == 1 ? 4 : 8;
}

int64_t column_words(int64_t steps, const KernelShape &shape);

void write_columns(const std::vector<int32_t> &columns, const KernelShape &shape, void *words);

/** Decodes one column. It can't decode windows, from which no layer is ever unpacked. */
int32_t read_column(const void *words, int64_t index, const KernelShape &shape);

}  // namespace spillway::sparse

#endif
