#ifndef SPILLWAY_LOWERING_OPTIONS_H
#define SPILLWAY_LOWERING_OPTIONS_H

/** \file
 * Checks the user's Options when a pipeline is enabled, and works out those that apply to each launch.
 */

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** The Options for one launch: the pipeline's, with its own in their place where it has them. */
struct LaunchOptions : Options {
    /** Whether the launch has a `shared_limit` of its own. That can raise the limit, where the pipeline's only lowers
     * it. */
    bool has_own_shared_limit = false;
};

/** Refuses a limit that is negative, and a name that is not that of a Func that launches blocks or tasks. The result
 * has those Funcs' exact names. Their loop levels must be locked. */
Options checked_options(const std::vector<Function> &outputs, const Options &options);

/** The Options for the launch of a stage such as "blur.s0". */
LaunchOptions options_for(const Options &options, const std::string &stage);

}  // namespace spillway::lowering

#endif
