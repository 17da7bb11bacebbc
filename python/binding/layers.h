#ifndef SPILLWAY_PYTHON_LAYERS_H
#define SPILLWAY_PYTHON_LAYERS_H

#include <nanobind/nanobind.h>

namespace spillway::python {

/** Adds Layer, CsrLayer and FrozenLayer. */
void define_layers(nanobind::module_ &module);

}  // namespace spillway::python

#endif
