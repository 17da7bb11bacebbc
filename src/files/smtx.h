#ifndef SPILLWAY_FILES_SMTX_H
#define SPILLWAY_FILES_SMTX_H

#include <spillway/sparse/matrix.h>

#include "files/input.h"

namespace spillway::sparse::files {

/** The Deep Learning Matrix Collection's format: a line each for "rows, columns, nonzeros", the row
 * offsets and the column indices. */
Matrix read_smtx(Input &input);

}  // namespace spillway::sparse::files

#endif
