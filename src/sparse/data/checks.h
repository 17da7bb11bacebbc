#ifndef SPILLWAY_SPARSE_DATA_CHECKS_H
#define SPILLWAY_SPARSE_DATA_CHECKS_H

/** \file
 * What a layer asks of its pattern and options. Each check throws Error.
 */

#include <string>

#include <spillway/sparse/layer.h>

namespace spillway::sparse {

std::string shape_text(int64_t rows, int64_t columns);

void check_options(const Pattern &pattern, const LayerOptions &options);

void check_same_shape(const Pattern &before, const Pattern &after);

void check_pattern(const char *name, const Pattern &found, const Pattern &expected);

}  // namespace spillway::sparse

#endif
