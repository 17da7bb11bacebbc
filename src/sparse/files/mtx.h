#ifndef SPILLWAY_SPARSE_FILES_MTX_H
#define SPILLWAY_SPARSE_FILES_MTX_H

/** \file
 * The Matrix Market exchange format.
 */

#include <spillway/sparse/matrix.h>

#include "sparse/files/input.h"
#include "sparse/files/output.h"

namespace spillway::sparse::files {

Matrix read_mtx(Input &input);

/** As "coordinate real general". */
void write_mtx(OutputFile &output, const Matrix &matrix);

}  // namespace spillway::sparse::files

#endif
