#include "cuda/device/memory.h"

#include <algorithm>
#include <cstring>

#include <sys/mman.h>

namespace spillway::test::ptx {
namespace {

/** Unwritten bytes read as a large positive number, and might have been -1 or NaN. */
constexpr uint64_t garbage = 0x5A5A5A5A5A5A5A5A;
constexpr uint64_t garbage_doubt = ~garbage;

template<typename T>
Zeroed<T> zeroed(uint64_t count) {
    // With room to read eight bytes at the end.
    const size_t bytes = (count + 8) * sizeof(T);
    // calloc would refuse more than the machine has, though few of the pages may ever be touched.
    const bool is_mapped = bytes >= size_t{1} << 30;
    void *memory =
        is_mapped ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                  : std::calloc(bytes, 1);
    if (memory == nullptr || memory == MAP_FAILED) {
        throw std::bad_alloc();
    }
    return {static_cast<T *>(memory), [=](T *start) { is_mapped ? void(munmap(start, bytes)) : std::free(start); }};
}

uint64_t read_word(const uint8_t *from, uint64_t bytes, uint64_t if_zero) {
    uint64_t word = 0;
    std::memcpy(&word, from, sizeof(word));
    return (word ^ if_zero) & ~uint64_t{0} >> (64 - 8 * bytes);
}

}  // namespace

Region::Region(std::string description, uint64_t bytes, bool is_private)
    : name(std::move(description)), size(bytes), data(zeroed<uint8_t>(bytes)), doubts(zeroed<uint8_t>(bytes)),
      histories(is_private ? nullptr : zeroed<History>(bytes)) {}

void Region::forget_before(uint32_t epoch) {
    born = epoch;
    std::fill_n(data.get(), size, 0);
    std::fill_n(doubts.get(), size, 0);
}

void Region::check_range(uint64_t offset, uint64_t bytes) const {
    if (offset > size || bytes > size - offset) {
        throw Fault("out of bounds: " + std::to_string(bytes) + " bytes at " +
                    std::to_string(static_cast<int64_t>(offset)) + " in " + name + " of " + std::to_string(size));
    }
}

Value Region::peek(uint64_t offset, uint64_t bytes) const {
    return {read_word(data.get() + offset, bytes, garbage), read_word(doubts.get() + offset, bytes, garbage_doubt)};
}

void Region::note_non_coherent(uint64_t offset, uint64_t bytes, const Moment &now) {
    const bool is_first = non_coherent.launch != now.launch;
    non_coherent = {now.launch, is_first ? offset : std::min(non_coherent.first, offset),
                    std::max(is_first ? 0 : non_coherent.end, offset + bytes)};
    for (uint64_t i = 0; i < bytes && latest_store >= now.launch; i++) {
        if (const History &byte = histories.get()[offset + i]; byte.written >= now.launch) {
            throw Fault("a non-coherent load of what this launch stored, at " + describe_site(byte.site));
        }
    }
}

Value Region::load(uint64_t offset, uint64_t bytes, Moment now, bool is_non_coherent) {
    now.launch = std::max(now.launch, born);
    if (is_non_coherent) {
        note_non_coherent(offset, bytes, now);
    } else if (histories) {
        std::for_each_n(histories.get() + offset, bytes, [&](History &byte) { check_load(byte, now); });
    }
    return peek(offset, bytes);
}

void Region::store(uint64_t offset, uint64_t bytes, Value value, Moment now, bool is_atomic, uint32_t site) {
    now.launch = std::max(now.launch, born);
    latest_store = now.epoch;
    if (non_coherent.launch == now.launch && offset < non_coherent.end && non_coherent.first < offset + bytes) {
        throw Fault("a store among what this launch loaded non-coherently");
    }
    const Value old = peek(offset, bytes);
    const uint64_t changes = (old.bits ^ value.bits) | (old.doubt ^ value.doubt);
    for (uint64_t i = 0; i < bytes; i++) {
        if (histories) {
            check_store(histories.get()[offset + i], now, (changes >> 8 * i & 0xFF) != 0, is_atomic, site);
        }
        data.get()[offset + i] = static_cast<uint8_t>((value.bits ^ garbage) >> 8 * i);
        doubts.get()[offset + i] = static_cast<uint8_t>((value.doubt ^ garbage_doubt) >> 8 * i);
    }
}

void Region::copy_from_host(uint64_t offset, const void *from, uint64_t bytes) {
    check_range(offset, bytes);
    const auto *first = static_cast<const uint8_t *>(from);
    std::transform(first, first + bytes, data.get() + offset, [](uint8_t byte) { return byte ^ (garbage & 0xFF); });
    std::fill_n(doubts.get() + offset, bytes, garbage_doubt & 0xFF);
}

void Region::copy_to_host(uint64_t offset, void *to, uint64_t bytes) const {
    check_range(offset, bytes);
    for (uint64_t i = 0; i < bytes; i++) {
        const Value byte = peek(offset + i, 1);
        // What nothing ever wrote may be a gap between rows, and a test's values show it otherwise.
        if (const History &history = histories.get()[offset + i]; byte.doubt != 0 && history.written != 0) {
            throw Fault("the host gets a value that depends on unwritten memory, stored by " +
                        describe_site(history.site));
        }
        static_cast<uint8_t *>(to)[i] = static_cast<uint8_t>(byte.bits);
    }
}

void Region::copy_from(uint64_t offset, const Region &from, uint64_t from_offset, uint64_t bytes) {
    check_range(offset, bytes);
    from.check_range(from_offset, bytes);
    std::memmove(data.get() + offset, from.data.get() + from_offset, bytes);
    std::memmove(doubts.get() + offset, from.doubts.get() + from_offset, bytes);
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
