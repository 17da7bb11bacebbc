#ifndef SPILLWAY_TEST_CUDA_CONTROL_H
#define SPILLWAY_TEST_CUDA_CONTROL_H

/** \file
 * What the interpreter offers a test beside the driver's API. Use it while no other thread calls the driver.
 */

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace spillway::test {

struct LaunchCounts {
    std::string kernel;
    int64_t blocks = 0;
    int64_t threads = 0;
    int64_t shared_bytes = 0;
    /** Run by warps, without the moves that ptxas removes. */
    int64_t instructions = 0;
    /** The 32-byte sectors of global memory that each warp's access touches, summed. */
    int64_t sectors_loaded = 0;
    int64_t sectors_stored = 0;
    int64_t bytes_stored = 0;
    /** What the lanes of one access load from one address counts once. */
    struct Loads {
        int64_t sectors = 0;
        int64_t bytes = 0;
    };
    /** By the address of their allocation. */
    std::map<uint64_t, Loads> loads;
    /** The turns that the banks of shared memory take, and how many of them conflicts add. */
    int64_t shared_turns = 0;
    int64_t bank_conflicts = 0;
    int64_t busiest_warp_instructions = 0;
    /** That a multiprocessor has room for. */
    int64_t resident_blocks = 0;

    int64_t sectors() const {
        return sectors_loaded + sectors_stored;
    }
};

struct Interpreter {
    /** Each is printed too. A process that ends with any here fails. */
    std::vector<std::string> faults;
    std::vector<LaunchCounts> launches;
    /** The stream of each cuLaunchKernel, and the number of copies of any kind. */
    std::vector<void *> launch_streams;
    int64_t copies = 0;
    /** The calls that make the host wait for the device, and those that allocate or free its memory. */
    int64_t waits = 0;
    int64_t allocations = 0;
    int64_t live_bytes = 0;
    int64_t live_events = 0;
    int64_t modules_loaded = 0;
    int64_t attributes_asked = 0;

    /** What every kernel is taken to need, up to its launch bound's share or the cap that its module was loaded with.
     */
    int registers_per_thread = 32;
    /** The major number that the device reports. */
    int compute_capability = 9;
    /** The driver does not promise that cuMemFree waits for work on the memory, but Halide relies on it. */
    bool frees_wait = true;
};

}  // namespace spillway::test

extern "C" spillway::test::Interpreter *spillway_cuda_interpreter();
/** For Python: `waits` and the three figures after it. */
extern "C" void spillway_cuda_totals(int64_t *totals);

#endif
