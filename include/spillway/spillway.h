#ifndef SPILLWAY_SPILLWAY_H
#define SPILLWAY_SPILLWAY_H

/** \file
 * The schedule directive. Link Spillway::Schedule.
 *
 \code
 stage.compute_at(out, xo).store_in(spillway::MemoryType::Global).gpu_threads(x, y);
 spillway::enable(out);
 out.realize(buffer, target);
 \endcode
 */

#include <cstdint>
#include <map>
#include <string>

#include <Halide.h>

#include <spillway/explain.h>
#include <spillway/ptx.h>
#include <spillway/runtime.h>
#include <spillway/tune.h>

namespace spillway {

/** Arguments for Func::store_in, beside those of Halide::MemoryType. */
namespace MemoryType {

/** Stores a Func in a bounded pool of global memory. Each GPU block, GPU thread or task of a parallel loop that is
 * running has a slice of the pool, which is reused once it ends. So memory follows how many run at once, and not the
 * size of the grid. Threads' slices are interleaved, and the others are contiguous. */
inline constexpr auto Global = static_cast<Halide::MemoryType>(0x5300);

/** Global, with contiguous slices for threads too. */
inline constexpr auto GlobalContiguous = static_cast<Halide::MemoryType>(0x5301);

/** Global, with interleaved slices for blocks too. */
inline constexpr auto GlobalInterleaved = static_cast<Halide::MemoryType>(0x5302);

}  // namespace MemoryType

/** Options for the launches of one Func. Each that is not 0 takes the place of the pipeline's. */
struct KernelOptions {
    int max_slots = 0;
    /** Unlike the pipeline's, this can also raise the limit, up to all that the device can give one block. */
    int shared_limit = 0;
    int max_threads = 0;
};

struct Options {
    /** The most blocks or tasks that hold memory of the pool at once. Each one's part is a *slot*. 0 asks the
     * device. */
    int max_slots = 0;
    /** A hard budget for one call's pools, on the host and on the device each. 0 asks the device. */
    int64_t max_pool_bytes = 0;
    /** The most bytes of shared memory that a block may use. 0 asks the device. */
    int shared_limit = 0;
    /** Whether Funcs with no store_in move to the pool when shared memory can't hold them. */
    bool automatic_spill = true;
    /** Whether Halide::MemoryType::Heap means Global, in kernels and parallel loops. */
    bool adopt_heap = false;
    /** The most threads that a block may have. If a stage asks for more, each thread loops over several of its points.
     * 0 asks the device. */
    int max_threads = 0;
    /** Whether CUDA blocks declare their size. ptxas then weighs registers against resident blocks for that size, and
     * may spill a few to fit one more block. If not, those of over 256 threads declare how many registers fit. */
    bool launch_bounds = true;
    /** Options for single launches, by the name of a Func that has gpu_blocks or parallel. */
    std::map<std::string, KernelOptions> kernels = {};
};

/** Adds Spillway's lowering pass. Call it once, after scheduling. It rebinds its argument to a copy
 * of the pipeline, so other handles to the same Funcs, and pipelines that share them, stay as they
 * were. Parameters stay shared with the original. */
// @{
void enable(Halide::Func &output, const Options &options = {});
void enable(Halide::Pipeline &pipeline, const Options &options = {});
// @}

/** A copy of a pipeline that is not yet enabled, which Halide::serialize_pipeline can write even if
 * some Funcs are Global. Enable it after Halide::deserialize_pipeline, and they are Global again. */
Halide::Pipeline serializable(const Halide::Pipeline &pipeline);

}  // namespace spillway

// Last, so that this header alone is enough to write a generator.
#include <spillway/generator.h>

#endif
