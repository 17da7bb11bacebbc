#ifndef SPILLWAY_LOWERING_OFFLOAD_INSTRUCTIONS_H
#define SPILLWAY_LOWERING_OFFLOAD_INSTRUCTIONS_H

/** \file
 * The table of PTX instructions that Halide lacks, such as warp shuffles and the tensor cores' mma. Halide's IR has no
 * inline assembly, so each is a call of a function that does not exist, and ptx_text.h later replaces that call in the
 * PTX. The table serves both spillway::ptx and the pass's own needs.
 */

#include <string_view>

#include "lowering/ir/ir.h"

namespace spillway::lowering {

struct Instruction {
    enum class Use { Internal, Word, Tuple };

    const char *name;
    /** Its operands in PTX, where #0 is the call's result, #1 onwards are its arguments, and $0 to $3 are the words
     * of a tuple, which stay in registers of their own until the next instruction that gives one. */
    const char *operands;
    Use use = Use::Word;
    /** The least compute capability that has it. */
    int capability = 0;
    /** The opcode to emit, if it is not `name`. */
    const char *opcode = nullptr;
};

constexpr std::string_view instruction_prefix = "spillway_ptx_";
constexpr int tuple_words = 4;

/** The instruction that a function of this name stands for; null for any other function. */
const Instruction *instruction_for(const std::string &function);

/** Returns the word at `address`, and adds 1 to it, or after `last` makes it 0. */
Expr ptx_atomic_increment(const Expr &address, const Expr &last);

/** Asks for a line of global memory to be brought to the second cache. Its value is 0. */
Expr ptx_prefetch(const Expr &address);

/** Ends the thread. */
Stmt ptx_exit();

/** Halide has a call for each word of a tuple. This makes one instruction of those that are stored one after another,
 * and then reads its words. Nothing may reorder the kernel afterwards. */
Stmt join_tuples(const Stmt &kernel);

}  // namespace spillway::lowering

#endif
