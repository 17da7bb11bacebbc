#ifndef SPILLWAY_FILES_CODECS_H
#define SPILLWAY_FILES_CODECS_H

/** \file
 * The reader and the writer of each sparse file format.
 */

#include "files/input.h"
#include "support/output_file.h"
#include <spillway/sparse/matrix.h>

namespace spillway::sparse::files {

// The Matrix Market exchange format.

Matrix read_mtx(Input &input);

/** As "coordinate real general". */
void write_mtx(OutputFile &output, const Matrix &matrix);

// What scipy.sparse.save_npz writes: a zip of .npy arrays.

Matrix read_npz(const InputFile &file);

/** As CSR. */
void write_npz(OutputFile &output, const Matrix &matrix);

/** The Deep Learning Matrix Collection's format: a line each for "rows, columns, nonzeros", the row
 * offsets and the column indices. */
Matrix read_smtx(Input &input);

// Gzip streams, by way of zlib.

/** Has `read` take the bytes of `file` as they are unpacked. Refuses a stream that unpacks past the limits. */
Matrix read_gzipped(const InputFile &file, Matrix (*read)(Input &));

}  // namespace spillway::sparse::files

#endif
