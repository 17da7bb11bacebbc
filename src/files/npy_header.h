#ifndef SPILLWAY_FILES_NPY_HEADER_H
#define SPILLWAY_FILES_NPY_HEADER_H

/** \file
 * What comes before the data in a .npy file, as numpy.lib.format defines it.
 */

#include <vector>

#include "files/input.h"

namespace spillway::sparse::files {

struct NpyHeader {
    /** NumPy's name for the type, such as "<f4", and its parts. */
    // @{
    std::string type;
    bool is_swapped = false;  // from this machine's byte order
    char kind = 0;
    size_t width = 0;  // in bytes, or for a string in characters
    // @}
    bool is_fortran_order = false;
    std::vector<int64_t> shape;
    /** The product of the shape. It and each extent are within max_entries. */
    size_t count = 0;
    size_t data_offset = 0;
    /** How many of the last places along the first axis are to be left out, whatever they hold. Only a caller can
     * know of any. */
    size_t spare = 0;
};

NpyHeader read_npy_header(Input &input);

/** For data in C order and this machine's byte order. `type` is like "f4". */
std::string npy_header_bytes(const std::string &type, const std::vector<int64_t> &shape);

/** As Python prints it. */
std::string shape_text(const std::vector<int64_t> &shape);

}  // namespace spillway::sparse::files

#endif
