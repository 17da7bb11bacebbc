#ifndef SPILLWAY_APPS_PATTERNS_H
#define SPILLWAY_APPS_PATTERNS_H

/** \file
 * Seeded data for the sparse layer.
 */

#include <vector>

#include <spillway/sparse/matrix.h>

namespace spillway::workloads {

/** A pattern of whole blocks whose rows are as uneven as a pruned layer's: some empty, some many times
 * the mean. A `spread` of 0 makes them even. Its cost follows its entries. */
sparse::Pattern uneven_pattern(int rows, int columns, double density, unsigned seed, sparse::Block block = {},
                               double spread = 0.9);

/** Moves this fraction of the entries to places that were free. */
sparse::Pattern shuffled_pattern(const sparse::Pattern &pattern, double fraction, unsigned seed);

/** Uniform in [-1, 1). */
std::vector<float> random_values(size_t count, unsigned seed);

sparse::Matrix random_matrix(const sparse::Pattern &pattern, unsigned seed);

}  // namespace spillway::workloads

#endif
