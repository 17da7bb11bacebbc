#ifndef SPILLWAY_LOWERING_CAPTURE_KERNEL_H
#define SPILLWAY_LOWERING_CAPTURE_KERNEL_H

/** \file
 * The `capture` step for a GPU kernel. It takes the kernel apart into its grid, the body that one thread runs, and the
 * allocations that we place, with every access to them. Later steps can then reason about plain records, and `emit` can
 * build several forms of the kernel from the one body.
 */

#include "lowering/capture/allocation.h"

namespace spillway::lowering {

struct GridLoop {
    std::string name;
    Expr extent;
    ForType type;
};

/** A Func that is computed for a whole block, but in which no two threads touch the same element. Each thread keeps its
 * own elements in a private array (plan/accumulators.h). */
struct Accumulator {
    std::string name;  // of its array
    std::string func;
    Type type;
    int elements = 0;  // of one thread
};

struct Kernel {
    std::string name;  // of the stage that launches it
    DeviceAPI api = DeviceAPI::None;
    std::vector<GridLoop> blocks;   // outermost first
    std::vector<GridLoop> threads;  // outermost first
    bool strides = false;           // each thread runs several of those that were scheduled
    /** What one thread runs. It accesses `allocations` and `accumulators` by name, but does not make them. */
    Stmt body;
    std::vector<Allocation> allocations;
    std::vector<Accumulator> accumulators;
    /** All the Funcs that are computed inside its blocks. */
    std::set<std::string> computed;
    /** The bytes of each Func that a thread keeps to itself. */
    std::map<std::string, int64_t> registers;
    /** Why each Func that has no store_in(Heap) is Halide's to place, if it is. */
    std::map<std::string, std::string> left_to_halide;
    /** Shared memory that Halide placed itself, as Allocates around nothing, with sizes that the host can evaluate. */
    std::vector<Stmt> stock_shared;
    Scratch scratch;

    /** The body, inside its accumulators. */
    Stmt whole_body() const;
    Expr block_count() const;         // 64-bit
    Expr narrow_block_count() const;  // for the device, once the host has seen that it fits 32 bits
    Expr thread_count() const;
    Expr thread_index() const;
    Expr stock_shared_bytes() const;  // 64-bit
    bool is_stock_shared(const std::string &buffer) const;
};

/** Takes apart the kernel that starts at `outermost`, and finds its allocations' lifetimes. A block's
 * are counted in barriers, and a thread's in statements. */
Kernel capture_kernel(const For *outermost, const Marks &marks, const Options &options);

/** A thread's unmarked array of fixed size stays private up to this size. */
int64_t most_private_bytes(DeviceAPI api, const Options &options);

}  // namespace spillway::lowering

#endif
