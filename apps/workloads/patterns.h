#ifndef SPILLWAY_APPS_PATTERNS_H
#define SPILLWAY_APPS_PATTERNS_H

/** \file
 * Seeded data for the sparse layer, and the plain loop that it is checked against.
 */

#include <vector>

#include <spillway/sparse/pattern.h>

namespace spillway::workloads {

/** A pattern whose rows are as uneven as a pruned layer's: some empty, some many times the mean. */
sparse::Pattern uneven_pattern(int rows, int columns, double density, unsigned seed);

/** Uniform in [-1, 1). */
std::vector<float> random_values(size_t count, unsigned seed);

/** The largest error in a feature-major `y`, relative to the sum of its terms' magnitudes. */
double forward_error(const sparse::Pattern &pattern, const std::vector<float> &values, const std::vector<float> &x,
                     int batch, const std::vector<float> &y);

/** What float32 sums stay under. */
constexpr double forward_tolerance = 1e-5;

}  // namespace spillway::workloads

#endif
