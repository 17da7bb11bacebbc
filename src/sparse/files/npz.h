#ifndef SPILLWAY_SPARSE_FILES_NPZ_H
#define SPILLWAY_SPARSE_FILES_NPZ_H

/** \file
 * What scipy.sparse.save_npz writes: a zip of .npy arrays.
 */

#include <spillway/sparse/matrix.h>

#include "sparse/files/input.h"
#include "sparse/files/output.h"

namespace spillway::sparse::files {

Matrix read_npz(const InputFile &file);

/** As CSR. */
void write_npz(OutputFile &output, const Matrix &matrix);

}  // namespace spillway::sparse::files

#endif
