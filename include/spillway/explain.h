#ifndef SPILLWAY_EXPLAIN_H
#define SPILLWAY_EXPLAIN_H

/** \file
 * Where each Func will live and why, before the pipeline runs. Link Spillway::Schedule.
 */

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include <Halide.h>

namespace spillway {

/** The machine that a plan is for. The defaults describe an H100. */
struct Device {
    int compute_units = 132;
    /** 0 for a CPU, whose units run one block at a time. */
    int threads_per_unit = 2048;
    int64_t shared_per_unit = int64_t{228} << 10;
    int64_t shared_per_block = int64_t{48} << 10;
    int64_t cache_bytes = int64_t{50} << 20;
    int64_t max_allocation = INT64_MAX;
    /** The threads that run CPU parallel loops; 0 means as many as on this machine. */
    int host_threads = 0;
    /** The most threads that a block may have: in all, and along x, y and z. */
    int max_threads = 1024;
    std::array<int, 3> max_thread_extents = {1024, 1024, 64};
    /** What a CUDA kernel can opt in to, beyond a shared_per_block of 48 KB; 0 if it can't. */
    int64_t large_shared_per_block = int64_t{227} << 10;
    /** What a Tuning calls the GPU, and the CPU with its threads. A plan follows what was tuned for those. */
    std::string name = {};
    std::string host_name = {};

    /** The device that JIT code for this target would run on. */
    static Device query(const Halide::Target &target);
};

/** One allocation of a Func. A Tuple has one for each element. */
struct FuncPlan {
    enum class Space { Registers, Shared, Pool };
    enum class Owner { Block, Thread, Task };

    std::string func;
    Space space = Space::Pool;
    std::string reason;
    Owner owner = Owner::Block;
    /** The bytes that one block, thread or task has of it. */
    int64_t bytes = 0;
    /** An arena is a region of shared memory or of the pool, and only allocations of the same arena can reuse each
     * other's space. The offset is in bytes, within one owner's part of the arena. */
    int arena = 0;
    int64_t offset = 0;
    /** When it is live: in barriers for a block, and otherwise in statements. */
    int first_step = 0;
    int last_step = 0;
    /** How many adjacent elements each owner has before the next owner's; 0 if contiguous. */
    int interleave = 0;
    std::vector<std::string> shares_with;
    /** For a Func that is read up to a loaded length: how long it is taken to be, or why it keeps its bound. */
    std::string raggedness;
};

/** A Func of a kernel that Spillway does not place. */
struct LeftToHalide {
    std::string func;
    std::string reason;
};

/** One GPU kernel, or one outermost parallel loop that has a pool. */
struct LaunchPlan {
    std::string name;
    Halide::DeviceAPI api = Halide::DeviceAPI::Host;
    int64_t blocks = 0;  // or tasks
    int64_t threads = 0;
    /** Which of the kernel's compiled versions runs. Later versions keep less in shared memory. */
    int version = 0;
    int versions = 1;
    int64_t shared_bytes = 0;
    int64_t shared_limit = 0;
    /** The pool has this many slots, each of which holds the Funcs of one block or task at a time. */
    int64_t slots = 0;
    int64_t slot_bytes = 0;
    int64_t pool_bytes = 0;
    /** About what Halide::MemoryType::Heap would take for the Funcs that are not in registers. */
    int64_t heap_bytes = 0;
    /** Some size is measured at run time, so the bytes here are a bound, if there is one. */
    bool is_measured = false;
    /** Why the launch would fail; empty if it would not. */
    std::string problem;
    std::vector<FuncPlan> funcs;
    /** The threads that the schedule asks of a block. Where `threads` is less, each thread does the work of several. */
    int64_t threads_asked = 0;
    std::vector<LeftToHalide> left_to_halide;
    /** Whether its shared memory is past the ordinary limit, so that the kernel opts in to more. */
    bool is_large_shared = false;
    /** The most blocks that a compute unit holds at once. A kernel's registers can make it fewer. */
    int64_t resident_blocks = 0;
    /** The parameters and buffers that need an estimate or a value, for lack of which some figures are unknown. */
    std::vector<std::string> missing;
    /** The choices that spillway::tune made for it; empty if it has not been tuned. */
    std::string tuned;
};

struct MemoryPlan {
    /** In place of any figure that could not be found. */
    static constexpr int unknown = -1;

    std::vector<LaunchPlan> launches;
    /** The most that a call holds beside its inputs and outputs. Stacks and shared memory don't count. */
    int64_t peak_bytes = 0;
    /** The same, if the launches' Funcs that are not in registers were compute_root, or in Halide::MemoryType::Heap. */
    int64_t peak_bytes_at_root = 0;
    int64_t peak_bytes_in_heap = 0;
    /** The parameters and buffers that lack an estimate or a value, over the whole pipeline. */
    std::vector<std::string> missing;

    std::string table() const;
    std::string json() const;
    /** A picture of space against time. */
    std::string svg() const;
    /** Writes `prefix`.txt, `prefix`.json and `prefix`.svg. */
    void write(const std::string &prefix) const;
};

/** The plan that the lowering pass applies. Sizes come from Halide's set_estimate and set_estimates,
 * or else from the values that parameters are set to. If the pipeline is not enabled, this is the
 * plan that the default Options would give it. */
// @{
MemoryPlan explain(const Halide::Func &output, const Halide::Target &target, const Device &device);
MemoryPlan explain(const Halide::Pipeline &pipeline, const Halide::Target &target, const Device &device);
// @}

}  // namespace spillway

#endif
