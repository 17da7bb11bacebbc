#ifndef SPILLWAY_FILES_CODECS_H
#define SPILLWAY_FILES_CODECS_H

/** \file
 * The reader and the writer of each sparse file format.
 */

#include "files/input.h"
#include "support/output_file.h"
#include <spillway/sparse/matrix.h>

namespace spillway::sparse::files {

/** Reads the Matrix Market exchange format. */
Matrix read_mtx(Input &input);

/** Writes Matrix Market, as "coordinate real general". */
void write_mtx(OutputFile &output, const Matrix &matrix);

/** Reads what scipy.sparse.save_npz writes: a zip of .npy arrays. */
Matrix read_npz(const InputFile &file);

/** Writes that format, as CSR. */
void write_npz(OutputFile &output, const Matrix &matrix);

/** Reads the Deep Learning Matrix Collection's format: a line each for "rows, columns, nonzeros", the row offsets and
 * the column indices. */
Matrix read_smtx(Input &input);

/** Reads a gzipped file, by giving `read` its bytes as zlib unpacks them. Refuses a stream that unpacks past the limits
 * of size_limits.h. */
Matrix read_gzipped(const InputFile &file, Matrix (*read)(Input &));

}  // namespace spillway::sparse::files

#endif
