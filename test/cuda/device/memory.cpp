#include "cuda/device/memory.h"

#include <algorithm>
#include <cstring>

namespace spillway::test::ptx {
namespace {

/** Unwritten bytes read as a large positive number, and might have been -1 or NaN. */
constexpr uint8_t garbage = 0x5A;
constexpr uint8_t other_garbage = 0xFF;

/** Before every launch's epochs. */
constexpr History written_by_host = {1, 0, 0, 0, 0, 0, 0, 0};

}  // namespace

Region::Region(std::string description, uint64_t bytes)
    : name(std::move(description)), size(bytes), data(static_cast<uint8_t *>(std::calloc(bytes + 1, 1)), std::free),
      histories(static_cast<History *>(std::calloc(bytes + 1, sizeof(History))), std::free) {
    if (!data || !histories) {
        throw std::bad_alloc();
    }
}

void Region::check_range(uint64_t offset, uint64_t bytes) const {
    if (offset > size || bytes > size - offset) {
        throw Fault("out of bounds: " + std::to_string(bytes) + " bytes at " +
                    std::to_string(static_cast<int64_t>(offset)) + " in " + name + " of " + std::to_string(size));
    }
}

Value Region::peek(uint64_t offset, uint64_t bytes) const {
    Value value;
    for (uint64_t i = 0; i < bytes; i++) {
        const History &history = histories.get()[offset + i];
        const bool is_written = history.written >= born;
        value.bits |= uint64_t{is_written ? data.get()[offset + i] : garbage} << 8 * i;
        value.doubt |= static_cast<uint64_t>(is_written ? history.doubt : garbage ^ other_garbage) << 8 * i;
    }
    return value;
}

Value Region::load(uint64_t offset, uint64_t bytes, Moment now, bool is_non_coherent) {
    now.launch = std::max(now.launch, born);
    for (uint64_t i = 0; i < bytes; i++) {
        check_load(histories.get()[offset + i], now, is_non_coherent);
    }
    return peek(offset, bytes);
}

void Region::store(uint64_t offset, uint64_t bytes, Value value, Moment now, bool is_atomic, uint32_t site) {
    now.launch = std::max(now.launch, born);
    for (uint64_t i = 0; i < bytes; i++) {
        History &history = histories.get()[offset + i];
        uint8_t &byte = data.get()[offset + i];
        const auto bits = static_cast<uint8_t>(value.bits >> 8 * i);
        check_store(history, now, history.written < born || byte != bits, is_atomic, site);
        history.doubt = static_cast<uint8_t>(value.doubt >> 8 * i);
        byte = bits;
    }
}

void Region::copy_from_host(uint64_t offset, const void *from, uint64_t bytes) {
    check_range(offset, bytes);
    std::memcpy(data.get() + offset, from, bytes);
    std::fill_n(histories.get() + offset, bytes, written_by_host);
}

void Region::copy_to_host(uint64_t offset, void *to, uint64_t bytes) const {
    check_range(offset, bytes);
    for (uint64_t i = 0; i < bytes; i++) {
        const History &history = histories.get()[offset + i];
        if (history.doubt != 0) {
            throw Fault("the host gets a value that depends on unwritten memory, stored by " +
                        describe_site(history.site));
        }
        static_cast<uint8_t *>(to)[i] = history.written >= born ? data.get()[offset + i] : garbage;
    }
}

void Region::copy_from(uint64_t offset, const Region &from, uint64_t from_offset, uint64_t bytes) {
    check_range(offset, bytes);
    from.check_range(from_offset, bytes);
    std::memmove(data.get() + offset, from.data.get() + from_offset, bytes);
    std::memmove(histories.get() + offset, from.histories.get() + from_offset, bytes * sizeof(History));
}

Allocation &GlobalMemory::allocate(uint64_t bytes, const void *context) {
    constexpr uint64_t start = (uint64_t{1} << (window_bits - 1)) + 256;
    const uint64_t address = ((FirstAllocation + windows.size()) << window_bits) + start;
    return *windows.emplace_back(new Allocation{{"an allocation", bytes}, address, ++allocations, context});
}

void GlobalMemory::free(const Allocation &allocation) {
    windows.at((allocation.address >> window_bits) - FirstAllocation).reset();
}

void GlobalMemory::free_all_of(const void *context) {
    for (std::unique_ptr<Allocation> &allocation : windows) {
        if (allocation && allocation->context == context) {
            allocation.reset();
        }
    }
    while (!windows.empty() && !windows.back()) {
        windows.pop_back();
    }
}

Allocation *GlobalMemory::find(uint64_t address) const {
    const uint64_t index = (address >> window_bits) - FirstAllocation;
    return index < windows.size() ? windows[index].get() : nullptr;
}

Allocation &GlobalMemory::at(uint64_t address, const void *context) const {
    Allocation *allocation = find(address);
    if (allocation == nullptr) {
        throw Fault("out of bounds: address " + std::to_string(address) + " is in no allocation, or in a freed one");
    }
    if (allocation->context != context) {
        throw Fault("the memory belongs to another context");
    }
    return *allocation;
}

}  // namespace spillway::test::ptx
