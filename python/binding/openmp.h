#ifndef SPILLWAY_PYTHON_OPENMP_H
#define SPILLWAY_PYTHON_OPENMP_H

#include <spillway/sparse/context.h>

namespace spillway::python {

/** Has the call use the OpenMP threads that the process already has, if it does. They spin for a while after each of
 * PyTorch's operators, so threads of ours would have to fight them for the cores. A forked child has none of them, and
 * uses the library's. */
void run_on_openmp(sparse::Context &context);

}  // namespace spillway::python

#endif
