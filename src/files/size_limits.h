#ifndef SPILLWAY_FILES_SIZE_LIMITS_H
#define SPILLWAY_FILES_SIZE_LIMITS_H

/** \file
 * The most that a file may hold. docs/internals/formats.md lists these too.
 */

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace spillway::sparse::files {

/** The most rows or columns of a sparse matrix. A row costs an offset even if the file has nothing in it, so this is
 * what holds a file of a few bytes to 64 MiB of memory. */
constexpr int64_t max_side = int64_t{1} << 24;

/** A matrix's entries, or an array's values. */
constexpr int64_t max_entries = INT32_MAX;

/** The most bytes that a gzip stream, or a zip's members together, may unpack to. */
constexpr uint64_t max_unpacked_size(uint64_t file_bytes) {
    return std::max(uint64_t{256} << 20U, file_bytes * 100);
}

/** The entries of a compressed file, explicit zeros and duplicates included. Deflate can pack a thousand into a byte,
 * and each takes tens of bytes of memory. Real weights take over a tenth of a byte each, even if they are ternary. */
constexpr uint64_t max_packed_entries(uint64_t file_bytes) {
    return 32 * std::max(uint64_t{1} << 20U, file_bytes);
}

/** The most dimensions of an array, as in NumPy. */
constexpr size_t max_dimensions = 64;

constexpr size_t max_npy_header_bytes = 65535;
constexpr size_t max_word_bytes = 4096;

}  // namespace spillway::sparse::files

#endif
