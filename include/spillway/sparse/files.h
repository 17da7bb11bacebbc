#ifndef SPILLWAY_SPARSE_FILES_H
#define SPILLWAY_SPARSE_FILES_H

#include <string>

#include <spillway/sparse/pattern.h>

namespace spillway::sparse {

/** Reads a pattern in the format of the Deep Learning Matrix Collection. Throws Error, with the
 * file, the line and the cause. */
Pattern read_smtx(const std::string &path);

}  // namespace spillway::sparse

#endif
