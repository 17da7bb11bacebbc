#ifndef SPILLWAY_TEST_CUDA_ACCESSES_H
#define SPILLWAY_TEST_CUDA_ACCESSES_H

#include "cuda/device/execution.h"
#include "cuda/device/registers.h"

namespace spillway::test::ptx {

/** A launch's loads, stores and atomics. */
class Accesses {
public:
    Accesses(const Launch &running, const GlobalMemory &allocations, Touched &used, LaunchCounts &totals);

    void start_block();
    void pass_barrier();

    void run(const Instruction &instruction, Registers &registers, Mask lanes, uint32_t first_thread);
    /** Only sees that each address is in an allocation. */
    void prefetch(const Instruction &instruction, const Registers &registers, Mask lanes) const;

private:
    struct Place {
        Region *region;
        uint64_t offset;
    };

    Place locate(const Instruction &instruction, uint64_t address, uint64_t bytes);
    void count_turns(uint64_t bytes);
    void count_sectors(bool is_load, uint64_t bytes);
    void update_atomically(const Instruction &instruction, Registers &registers, size_t lane, Place place);

    const Launch &launch;
    const GlobalMemory &memory;
    Touched &touched;
    LaunchCounts &counts;
    Region shared, tables;
    std::vector<Region> locals;  // of each thread
    Moment now;
    Allocation *latest = nullptr;     // that this instruction used
    std::vector<uint64_t> addresses;  // likewise, in global memory
    /** Likewise, each lane's offset in shared memory. */
    std::vector<std::pair<size_t, uint64_t>> shared_offsets;
};

}  // namespace spillway::test::ptx

#endif
