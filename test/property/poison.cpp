#include "property/poison.h"

#include <cstring>
#include <map>
#include <mutex>

#include <sys/mman.h>

#include "support/gpu_test.h"

namespace spillway::test {
namespace {

constexpr uint8_t poison_byte = 0x7B;

/** A multiple of any page, and longer than any row. */
constexpr size_t fence_bytes = 1 << 16;

/** Each ends where memory that can't be touched begins. */
class FencedPools {
public:
    void *allocate(size_t bytes) {
        const size_t usable = (bytes + fence_bytes - 1) / fence_bytes * fence_bytes;
        auto *const base =
            static_cast<char *>(mmap(nullptr, usable + 2 * fence_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        if (base == MAP_FAILED || mprotect(base + fence_bytes, usable, PROT_READ | PROT_WRITE) != 0) {
            return nullptr;
        }
        std::memset(base + fence_bytes, poison_byte, usable);
        char *const pool = base + fence_bytes + usable - bytes;
        const std::lock_guard<std::mutex> lock(mutex);
        mappings[pool] = {base, usable + 2 * fence_bytes};
        return pool;
    }

    void free(void *pool) {
        const std::lock_guard<std::mutex> lock(mutex);
        const auto [base, bytes] = mappings.extract(pool).mapped();
        munmap(base, bytes);
    }

private:
    std::mutex mutex;
    std::map<void *, std::pair<void *, size_t>> mappings;
};

}  // namespace

Poison::Poison() {
    const auto pools = std::make_shared<FencedPools>();
    set_host_allocator(
        {[pools](size_t bytes) { return pools->allocate(bytes); }, [pools](void *pool) { pools->free(pool); }});
    test::GpuFaults faults;
    faults.initial_byte = poison_byte;
    watch_gpu(faults);
}

Poison::~Poison() {
    set_host_allocator({});
    watch_gpu();
}

}  // namespace spillway::test
