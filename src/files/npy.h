#ifndef SPILLWAY_FILES_NPY_H
#define SPILLWAY_FILES_NPY_H

/** \file
 * NumPy's .npy arrays, on their own or as the members of a .npz file.
 */

#include <spillway/sparse/formats.h>

#include "files/npy_header.h"
#include "support/output_file.h"

namespace spillway::sparse::files {

/** These read all that follows a header. Numbers come in C order, from up to three dimensions. */
// @{
std::vector<float> read_npy_reals(Input &input, const NpyHeader &header);
std::vector<int32_t> read_npy_indices(Input &input, const NpyHeader &header);
std::vector<int32_t> read_npy_signed_indices(Input &input, const NpyHeader &header);
std::string read_npy_word(Input &input, const NpyHeader &header);
// @}

Dense read_npy(Input &input);
void write_npy(OutputFile &output, const Dense &array);

}  // namespace spillway::sparse::files

#endif
