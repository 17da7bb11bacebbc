#ifndef SPILLWAY_APPS_BENCH_NAMED_PATTERNS_H
#define SPILLWAY_APPS_BENCH_NAMED_PATTERNS_H

/** \file
 * The patterns that the layer is timed on.
 */

#include <filesystem>

#include <spillway/sparse/matrix.h>

namespace spillway::bench {

struct NamedPattern {
    std::string name;
    sparse::Pattern pattern;
};

/** Shapes and sparsities of pruned Transformer and ResNet layers, with rows as uneven. */
std::vector<NamedPattern> generated_patterns(sparse::Block block = {});

NamedPattern generated_pattern(int rows, int columns, int sparsity_percent, sparse::Block block = {},
                               double spread = 0.5);

std::vector<NamedPattern> read_patterns(const std::vector<std::string> &paths);

/** The files of a folder that have a matrix's extension, in order. Throws if there is none. */
std::vector<std::string> matrix_files_in(const std::filesystem::path &folder);

/** Of those files. Throws if one has no entries. */
std::vector<NamedPattern> patterns_in(const std::filesystem::path &folder);

}  // namespace spillway::bench

#endif
