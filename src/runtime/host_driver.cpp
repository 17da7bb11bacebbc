#include <cstdlib>
#include <cstring>

#include "runtime/driver.h"

namespace spillway::runtime {
namespace {

std::optional<Limits> host_default_limits(const Device & /*device*/) {
    return host_limits(0);
}

std::optional<Memory> host_allocate(const Device & /*device*/, int64_t bytes) {
    void *memory = std::aligned_alloc(slice_alignment, static_cast<size_t>(bytes));
    if (memory == nullptr) {
        return std::nullopt;
    }
    return Memory{reinterpret_cast<uintptr_t>(memory)};
}

bool host_is_alive(const Device & /*device*/, const Memory & /*memory*/) {
    return true;
}

void host_free(const Device & /*device*/, const Memory &memory) {
    std::free(as_pointer(memory.handle));
}

bool host_read(const Device & /*device*/, uint64_t handle, int64_t offset, int64_t bytes, void *to) {
    std::memcpy(to, static_cast<const char *>(as_pointer(handle)) + offset, static_cast<size_t>(bytes));
    return true;
}

}  // namespace

const Driver host_driver = {host_default_limits, host_allocate, host_is_alive, host_free, host_read};

}  // namespace spillway::runtime
