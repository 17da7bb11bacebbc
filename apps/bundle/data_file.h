#ifndef SPILLWAY_APPS_BUNDLE_DATA_FILE_H
#define SPILLWAY_APPS_BUNDLE_DATA_FILE_H

/** \file
 * The bytes of a buffer, packed by zlib to keep the bundle small.
 */

#include <fstream>
#include <sstream>

#include <zlib.h>

#include "support/output_file.h"

namespace spillway::bundle {

inline void write_data(const std::string &path, std::string_view bytes) {
    std::string packed(compressBound(bytes.size()), '\0');
    uLongf size = packed.size();
    if (compress(reinterpret_cast<Bytef *>(packed.data()), &size, reinterpret_cast<const Bytef *>(bytes.data()),
                 bytes.size()) != Z_OK) {
        throw std::runtime_error("could not pack " + path);
    }
    write_file(path, {packed.data(), size});
}

inline void read_data(const std::string &path, void *to, size_t bytes) {
    std::ostringstream contents;
    contents << std::ifstream(path, std::ios::binary).rdbuf();
    const std::string packed = contents.str();
    uLongf size = bytes;
    if (uncompress(static_cast<Bytef *>(to), &size, reinterpret_cast<const Bytef *>(packed.data()), packed.size()) !=
            Z_OK ||
        size != bytes) {
        throw std::runtime_error("could not read " + path);
    }
}

}  // namespace spillway::bundle

#endif
