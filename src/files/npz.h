#ifndef SPILLWAY_FILES_NPZ_H
#define SPILLWAY_FILES_NPZ_H

/** \file
 * What scipy.sparse.save_npz writes: a zip of .npy arrays.
 */

#include <spillway/sparse/matrix.h>

#include "files/input.h"
#include "support/output_file.h"

namespace spillway::sparse::files {

Matrix read_npz(const InputFile &file);

/** As CSR. */
void write_npz(OutputFile &output, const Matrix &matrix);

}  // namespace spillway::sparse::files

#endif
