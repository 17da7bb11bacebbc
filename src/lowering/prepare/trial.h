#ifndef SPILLWAY_LOWERING_PREPARE_TRIAL_H
#define SPILLWAY_LOWERING_PREPARE_TRIAL_H

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** Halide's fusion of threads can fail with an internal error on a thread's carrier whose size varies
 * along a serial loop of the block. That happens before our pass runs, so this lowers the pipeline
 * once beforehand, to turn it into an error that names the `suspects` and a remedy. */
void check_that_halide_lowers(const std::vector<Function> &outputs, const std::set<std::string> &suspects);

}  // namespace spillway::lowering

#endif
