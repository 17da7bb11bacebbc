#ifndef SPILLWAY_FILES_SIZE_LIMITS_H
#define SPILLWAY_FILES_SIZE_LIMITS_H

/** \file
 * The most that a file may hold. docs/command.md lists these too.
 */

#include <cstddef>
#include <cstdint>

namespace spillway::sparse::files {

/** Of a sparse matrix. A row costs an offset even if the file has nothing in it, so this is what holds a
 * file of a few bytes to 64 MiB of memory. */
constexpr int64_t max_side = int64_t{1} << 24;

/** A matrix's entries, or an array's values. */
constexpr int64_t max_entries = INT32_MAX;

/** A zip's members may together unpack to the larger of this size and this multiple of the file's. */
// @{
constexpr uint64_t max_unpacked_bytes = uint64_t{256} << 20U;
constexpr uint64_t max_unpacked_ratio = 100;
// @}

constexpr size_t max_npy_header_bytes = 65535;
constexpr size_t max_word_bytes = 4096;

}  // namespace spillway::sparse::files

#endif
