#ifndef SPILLWAY_LOWERING_OFFLOAD_PTX_TEXT_H
#define SPILLWAY_LOWERING_OFFLOAD_PTX_TEXT_H

/** \file
 * All the text that Spillway puts into PTX: instructions that Halide lacks, launch bounds, and the declaration of
 * shared memory. In Halide's IR such an instruction is a call of a function that does not exist. Defining the function
 * would not do, since ptxas does not inline one, so the instruction replaces each call in the PTX that LLVM writes.
 */

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** Returns the word at `address`, and adds 1 to it, or after `last` makes it 0. */
Expr ptx_atomic_increment(const Expr &address, const Expr &last);

/** Ends the thread. */
Stmt ptx_exit();

/** Of the instruction that a call stands for; empty if it is any other call. */
std::string ptx_instruction_of(const Call *call);

/** `threads` has the most threads that a block will have, for each kernel that is to declare it. */
std::string finish_ptx(const std::string &ptx, const std::map<std::string, int64_t> &threads, const Target &target);

}  // namespace spillway::lowering

#endif
