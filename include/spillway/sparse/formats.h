#ifndef SPILLWAY_SPARSE_FORMATS_H
#define SPILLWAY_SPARSE_FORMATS_H

/** \file
 * The standard formats of a matrix in memory. Indices count from 0. On the way in, they are sorted,
 * duplicates are summed, explicit zeros are kept, and a sparse format's empty `values` mean ones.
 * Anything else that is amiss throws Error, as does a result with more than 2^31 - 1 entries.
 */

#include <spillway/sparse/matrix.h>

#pragma GCC visibility push(default)
namespace spillway::sparse {

struct Coo {
    int rows = 0;
    int columns = 0;
    std::vector<int32_t> row_indices;
    std::vector<int32_t> column_indices;
    std::vector<float> values;
};

/** CSR, with an offset for each row and one more, or CSC, with one for each column and one more. */
struct Compressed {
    int rows = 0;
    int columns = 0;
    std::vector<int32_t> offsets;
    std::vector<int32_t> indices;
    std::vector<float> values;
};

/** CSR over row-major blocks. `rows` and `columns` count elements. Where the block doesn't divide
 * them, the last blocks hang over the edge, and that part of them is zero and is ignored. */
struct Bsr {
    int rows = 0;
    int columns = 0;
    Block block;
    std::vector<int32_t> offsets;
    std::vector<int32_t> indices;
    std::vector<float> values;
};

/** Row-major. */
struct Dense {
    int rows = 0;
    int columns = 0;
    std::vector<float> values;
};

Matrix from_coo(const Coo &coo);
Matrix from_csr(const Compressed &csr);
Matrix from_csc(const Compressed &csc);
Matrix from_bsr(const Bsr &bsr);
/** Stores the values that are not zero. */
Matrix from_dense(const Dense &dense);

Coo to_coo(const Matrix &matrix);
Compressed to_csr(const Matrix &matrix);
Compressed to_csc(const Matrix &matrix);
/** Fills out with zeros each block that has an entry. */
Bsr to_bsr(const Matrix &matrix, Block block);
Dense to_dense(const Matrix &matrix);

}  // namespace spillway::sparse
#pragma GCC visibility pop

#endif
