#ifndef SPILLWAY_FILES_GZIP_H
#define SPILLWAY_FILES_GZIP_H

/** \file
 * Gzip streams, by way of zlib.
 */

#include <spillway/sparse/matrix.h>

#include "files/input.h"

namespace spillway::sparse::files {

/** Has `read` take the bytes of `file` as they are unpacked. Refuses a stream that unpacks past the limits. */
Matrix read_gzipped(const InputFile &file, Matrix (*read)(Input &));

}  // namespace spillway::sparse::files

#endif
