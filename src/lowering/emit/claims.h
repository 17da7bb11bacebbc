#ifndef SPILLWAY_LOWERING_EMIT_CLAIMS_H
#define SPILLWAY_LOWERING_EMIT_CLAIMS_H

/** \file
 * The loop that takes a slot from one block of the scheduled grid to the next. A slot starts with the block of its own
 * number. After each block, one of its threads *claims* another by incrementing a shared counter, and passes the number
 * to the other threads across the barrier that ends the block. Slots that finish early thus take more blocks, which
 * balances uneven work.
 *
 * A launch makes exactly one claim for each block, and the last claim sets the counter back to 0 for the next launch.
 * Where the runtime gives no counter, a slot takes every `slots`-th block.
 */

#include "lowering/capture/kernel.h"

namespace spillway::lowering {

struct Slots {
    Expr own;  // this one's number
    Expr count;
    /** The buffer that runtime::counter_words describes. */
    std::string counter;
    Expr has_counter;
};

/** Runs `body` for each block that falls to a slot, with the block's number in the variable `block`. `fence` is what
 * keeps one block's stores from the next's. On OpenCL, the barriers of the result have been hardened. */
Stmt for_each_claimed_block(const Kernel &kernel, const Slots &slots, const std::string &block, int fence,
                            const Stmt &body);

}  // namespace spillway::lowering

#endif
