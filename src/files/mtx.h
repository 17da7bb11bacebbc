#ifndef SPILLWAY_FILES_MTX_H
#define SPILLWAY_FILES_MTX_H

/** \file
 * The Matrix Market exchange format.
 */

#include <spillway/sparse/matrix.h>

#include "files/input.h"
#include "support/output_file.h"

namespace spillway::sparse::files {

Matrix read_mtx(Input &input);

/** As "coordinate real general". */
void write_mtx(OutputFile &output, const Matrix &matrix);

}  // namespace spillway::sparse::files

#endif
