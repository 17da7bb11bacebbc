#include <cstdlib>
#include <cstring>
#include <fstream>

#include "runtime/driver.h"
#include "support/fork_safe_mutex.h"

namespace spillway::runtime {
namespace {

std::optional<Limits> host_default_limits(const DeviceQueue & /*device*/) {
    return host_limits(0);
}

/** Never destroyed, since pipelines may run during exit. */
std::shared_ptr<const HostAllocator> &current_allocator() {
    static auto *allocator = new std::shared_ptr<const HostAllocator>;
    return *allocator;
}

std::optional<Memory> host_allocate(const DeviceQueue & /*device*/, int64_t bytes) {
    const std::shared_ptr<const HostAllocator> &allocator = current_allocator();
    const auto size = static_cast<size_t>(bytes);
    constexpr size_t slack = slice_alignment - 1;
    const auto address = reinterpret_cast<uintptr_t>(allocator ? allocator->allocate(size + slack)
                                                               : std::aligned_alloc(slice_alignment, size));
    if (address == 0) {
        return std::nullopt;
    }
    return Memory{(address + slack) & ~slack, address, allocator};
}

bool host_is_alive(const DeviceQueue & /*device*/, const Memory &memory) {
    return memory.allocator == current_allocator();
}

void host_free(const DeviceQueue & /*device*/, const Memory &memory) {
    memory.allocator ? memory.allocator->free(as_pointer(memory.identity)) : std::free(as_pointer(memory.identity));
}

bool host_read(const DeviceQueue & /*device*/, uint64_t handle, int64_t offset, int64_t bytes, void *to) {
    std::memcpy(to, static_cast<const char *>(as_pointer(handle)) + offset, static_cast<size_t>(bytes));
    return true;
}

void host_finish(const DeviceQueue & /*device*/) {}

std::string host_name(const DeviceQueue & /*device*/) {
    static ForkSafeMutex mutex;
    static std::string *model = nullptr;  // never destroyed, since pipelines may run during exit
    const std::lock_guard lock(mutex);
    if (model == nullptr) {
        model = new std::string("CPU");
        std::ifstream processors("/proc/cpuinfo");
        for (std::string line; *model == "CPU" && std::getline(processors, line);) {
            *model = line.rfind("model name", 0) == 0 ? line.substr(line.find(": ") + 2) : *model;
        }
    }
    return *model;
}

}  // namespace

void replace_host_allocator(std::shared_ptr<const HostAllocator> allocator) {
    current_allocator() = std::move(allocator);
}

const Driver host_driver = {host_default_limits, host_allocate, nullptr,     host_is_alive, need_not_wait,
                            host_free,           host_read,     host_finish, host_name};

}  // namespace spillway::runtime
