#ifndef SPILLWAY_LOWERING_EMIT_CLAIMS_H
#define SPILLWAY_LOWERING_EMIT_CLAIMS_H

/** \file
 * How a slot goes from one block to the next. It starts with the block of its own number. After each, one thread
 * claims another from a counter, and tells the rest across the barrier that ends the block. So a launch makes one
 * claim for each block, and the last of them sets the counter back to 0. Without a counter, a slot takes every
 * `slots`-th block.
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
