#ifndef SPILLWAY_TEST_CUDA_MEMORY_H
#define SPILLWAY_TEST_CUDA_MEMORY_H

/** \file
 * The device's memory. Halide loads unwritten memory on purpose, past the end of a row, and never uses
 * it. So a load is no fault: every value carries its doubt, and using a doubtful one is the fault.
 */

#include <cstdlib>
#include <map>
#include <memory>

#include "cuda/device/checks.h"
#include "cuda/device/ptx.h"

namespace spillway::test::ptx {

struct Value {
    uint64_t bits = 0;
    uint64_t doubt = 0;  // the bits that would differ if unwritten memory held something else
};

/** Its untouched pages cost nothing. */
template<typename T>
using Zeroed = std::unique_ptr<T, std::function<void(T *)>>;

/** A range of bytes, with the history of each. Accesses throw Fault. */
class Region {
public:
    /** One thread's memory can have no race, so it keeps no history. */
    Region(std::string description, uint64_t bytes, bool is_private = false);

    /** Makes it unwritten, as shared and local memory are when a block starts. */
    void forget_before(uint32_t epoch);

    void check_range(uint64_t offset, uint64_t bytes) const;

    /** Of up to 8 bytes, in a range that has been checked. */
    // @{
    Value peek(uint64_t offset, uint64_t bytes) const;
    Value load(uint64_t offset, uint64_t bytes, Moment now, bool is_non_coherent);
    void store(uint64_t offset, uint64_t bytes, Value value, Moment now, bool is_atomic, uint32_t site);
    // @}

    void copy_from_host(uint64_t offset, const void *from, uint64_t bytes);
    void copy_to_host(uint64_t offset, void *to, uint64_t bytes) const;
    void copy_from(uint64_t offset, const Region &from, uint64_t from_offset, uint64_t bytes);

    const std::string name;
    const uint64_t size;

private:
    /** What a launch has loaded non-coherently, and so must not store to. */
    struct Span {
        uint32_t launch = 0;
        uint64_t first = 0, end = 0;
    };

    void note_non_coherent(uint64_t offset, uint64_t bytes, const Moment &now);

    Zeroed<uint8_t> data, doubts;  // each as a difference from an unwritten byte's
    Zeroed<History> histories;
    uint32_t born = 0, latest_store = 0;  // epochs
    Span non_coherent;
};

struct Allocation {
    /** The latest operation of a stream that read it, or that wrote it. */
    struct Use {
        uint64_t tick;
        std::string operation;
    };

    Region region;
    uint64_t address;
    uint64_t id;
    const void *context;
    std::map<uint64_t, Use> reads = {}, writes = {};  // by stream
    /** What the host sees of it, if it is mapped there. */
    std::vector<uint8_t> mirror = {};
};

/** Allocations are far apart, and aligned to 256 bytes and no more. */
class GlobalMemory {
public:
    Allocation &allocate(uint64_t bytes, const void *context);
    void free(const Allocation &allocation);
    /** Like a real driver's, the next context's addresses may be this one's again. */
    void free_all_of(const void *context);

    /** The allocation that the address is in or near; null if there is none. */
    Allocation *find(uint64_t address) const;
    /** Throws Fault unless there is one, and it is the context's. */
    Allocation &at(uint64_t address, const void *context) const;

private:
    std::vector<std::unique_ptr<Allocation>> windows;
    uint64_t allocations = 0;
};

}  // namespace spillway::test::ptx

#endif
