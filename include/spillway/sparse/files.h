#ifndef SPILLWAY_SPARSE_FILES_H
#define SPILLWAY_SPARSE_FILES_H

/** \file
 * Matrices in files. A bad file throws Error, with the file, the line and the cause. A write that
 * fails leaves no partial file, and keeps any earlier one of that name.
 */

#include <string>
#include <vector>

#include <spillway/sparse/formats.h>

#pragma GCC visibility push(default)
namespace spillway::sparse {

/** Reads .mtx, .mtx.gz, .npz, .npy or .smtx. A file with no values gets ones. */
Matrix read_matrix(const std::string &path);

/** Writes .mtx or .npz, which read back exactly. */
void write_matrix(const std::string &path, const Matrix &matrix);

/** Reads a .npy array of any real type. One dimension makes one row. */
Dense read_array(const std::string &path);

/** Writes a float32 .npy array. */
void write_array(const std::string &path, const Dense &array);

/** The same, for an array of any number of dimensions. The last makes the columns. `leading` has the extents of the
 * others, which together make the rows, in C order: {2, 3} for 6 rows of a [2, 3, n] array, and none for a vector. */
// @{
Dense read_array(const std::string &path, std::vector<int> &leading);
void write_array(const std::string &path, const Dense &array, const std::vector<int> &leading);
// @}

}  // namespace spillway::sparse
#pragma GCC visibility pop

#endif
