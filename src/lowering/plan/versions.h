#ifndef SPILLWAY_LOWERING_PLAN_VERSIONS_H
#define SPILLWAY_LOWERING_PLAN_VERSIONS_H

/** \file
 * Decides which of a kernel's allocations go to shared memory, and which *spill* to the pool. Whether they fit depends
 * on the device and on sizes that may be known only at run time, but the memory that a kernel addresses is fixed when
 * it is compiled. So a kernel is compiled in a few *versions*, each using less shared memory than the one before, and
 * the host launches the first that fits.
 */

#include "lowering/capture/kernel.h"
#include "lowering/options.h"
#include "lowering/size/estimates.h"

namespace spillway::lowering {

enum class Space { Shared, Pool };

/** What decides an allocation's Space. */
enum class Rule {
    AskedForPool,
    AskedForShared,
    SpillIsOff,     // shared
    ThreadScratch,  // pool: too large for registers, or of run-time size
    Atomic,         // pool: Halide's OpenCL compare-and-swap can't address shared memory
    WhileItFits,    // shared, until a version spills it
    StockShared,    // shared, in a kernel that we have no driver for
    StockHeap,      // a slice for every block of the grid, likewise
};

/** A region of shared memory or of the pool, for allocations with the same kind of owner and the same layout. Only
 * allocations of one arena can reuse each other's space, since only then does each owner keep the same bytes. */
struct Arena {
    Space space = Space::Pool;
    Level level = Level::Task;
    /** How many adjacent elements each owner has before the next owner's; 0 if contiguous. */
    int chunk = 0;
    /** Tells an atomic Func's arena apart. It needs a kernel argument of its own type. */
    std::string atomic_allocation;
    std::vector<Packed> members;
};

struct Version {
    std::set<std::string> spilled;  // the Funcs of Rule::WhileItFits that are in the pool
    std::vector<Arena> arenas;
};

struct VersionPlan {
    std::vector<Rule> rules;               // for each allocation
    std::vector<std::string> spill_order;  // Funcs, with the fewest accesses per byte first
    /** In order of falling use of shared memory. The host launches the first that fits. */
    std::vector<Version> versions;
    /** So many bytes of shared memory are taken to fit any device. */
    int64_t assured_shared = 0;
    /** What a block takes at the estimates, on a recent GPU. */
    int64_t likely_shared = 0;
};

VersionPlan plan_versions(const Kernel &kernel, const LaunchOptions &options, Estimator &estimator);

/** Whether one buffer holds all of a Space. Some shading languages can't cast a pointer, and need one for each type. */
bool can_mix_types(DeviceAPI api, Space space);

/** The Funcs that a version keeps in a Space. */
std::set<std::string> funcs_in(Space space, const Version &version, const std::vector<Allocation> &allocations);

}  // namespace spillway::lowering

#endif
