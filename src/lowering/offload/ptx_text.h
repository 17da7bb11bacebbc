#ifndef SPILLWAY_LOWERING_OFFLOAD_PTX_TEXT_H
#define SPILLWAY_LOWERING_OFFLOAD_PTX_TEXT_H

/** \file
 * All the text that Spillway puts into PTX: the instructions of instructions.h, launch bounds, and the declaration of
 * shared memory. Defining a function for an instruction would not do, since ptxas does not inline one, so the
 * instruction replaces each call in the PTX that LLVM writes.
 */

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** Returns the PTX with all of that added. `bounds` maps a kernel's name to the directive that limits its threads or
 * its registers, if it is to have one. */
std::string finish_ptx(const std::string &ptx, const std::map<std::string, std::string> &bounds, const Target &target);

}  // namespace spillway::lowering

#endif
