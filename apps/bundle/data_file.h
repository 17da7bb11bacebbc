#ifndef SPILLWAY_APPS_BUNDLE_DATA_FILE_H
#define SPILLWAY_APPS_BUNDLE_DATA_FILE_H

/** \file
 * The bundle's buffers and its library of pipelines are packed by gzip, to keep it small.
 */

#include <memory>
#include <stdexcept>
#include <string>

#include <zlib.h>

namespace spillway::bundle {

inline void write_packed(const std::string &path, std::string_view bytes) {
    gzFile file = gzopen(path.c_str(), "wb");
    const bool is_whole = gzfwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
    if (gzclose(file) != Z_OK || !is_whole) {
        throw std::runtime_error("could not write " + path);
    }
}

inline std::string read_packed(const std::string &path) {
    gzFile file = gzopen(path.c_str(), "rb");
    std::string bytes;
    std::string piece(size_t{1} << 20, '\0');
    int count = 0;
    while ((count = gzread(file, piece.data(), static_cast<unsigned>(piece.size()))) > 0) {
        bytes.append(piece, 0, static_cast<size_t>(count));
    }
    return gzclose(file) == Z_OK && count == 0 ? bytes : throw std::runtime_error(path + " can't be unpacked");
}

}  // namespace spillway::bundle

#endif
