#ifndef SPILLWAY_LOWERING_PREPARE_PREPARE_H
#define SPILLWAY_LOWERING_PREPARE_PREPARE_H

#include "lowering/prepare/carrier.h"

namespace spillway::lowering {

struct Prepared {
    std::vector<Func> outputs;
    Marks marks;
};

/** Copies a pipeline's Funcs, decides whose storage we place, and rewrites the copies' schedules so
 * that Halide lowers them to a form that our pass can expand. */
Prepared prepare(const std::vector<Func> &outputs, const Options &options);

}  // namespace spillway::lowering

#endif
