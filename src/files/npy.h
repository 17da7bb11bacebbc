#ifndef SPILLWAY_FILES_NPY_H
#define SPILLWAY_FILES_NPY_H

/** \file
 * NumPy's .npy arrays, as files of their own.
 */

#include <spillway/sparse/formats.h>

#include "files/npy_header.h"
#include "support/output_file.h"

namespace spillway::sparse::files {

/** The product of all extents but the last. Refuses a shape that makes no Dense. */
int rows_of_shape(const std::string &path, const std::vector<int64_t> &shape);

/** These read an array of one or two dimensions. The first keeps only its nonzeros. */
// @{
Matrix read_npy_nonzeros(Input &input);
Dense read_npy(Input &input);
// @}

/** Reads an array of one dimension or more. `leading` gets all extents but the last. */
Dense read_npy(Input &input, std::vector<int> &leading);

void write_npy(OutputFile &output, const std::vector<int64_t> &shape, const std::vector<float> &values);

}  // namespace spillway::sparse::files

#endif
