#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string>
#include <type_traits>

#include "runtime/abi.h"
#include "runtime/call.h"
#include "runtime/opencl_kernels.h"
#include "runtime/pool_cache.h"
#include "runtime/threads.h"

namespace spillway::runtime {
namespace {

using std::to_string;

thread_local std::string error_message;

int fail(halide_error_code_t code, const std::string &message) {
    error_message = message;
    return code;
}

bool logging() {
    const char *setting = std::getenv("SPILLWAY_LOG");
    return setting != nullptr && *setting != '\0' && std::strcmp(setting, "0") != 0;
}

/** The part of a caller's workspace that one lease may use. */
struct Region {
    uint64_t handle;
    int64_t bytes;
};

class Lease {
public:
    int open(Call *owner, const Device &where) {
        call = owner;
        device = where;
        const auto found = driver_of(device).limits(device);
        if (!found) {
            return fail(halide_error_code_gpu_device_error, "the driver would not report the device's limits.");
        }
        limits = *found;
        return 0;
    }

    void choose_threads(const ThreadRequest &request, const char *launch, const Program *program) {
        threads = fit_threads(limits, request);
        const int64_t surely = threads_whatever_the_registers(limits);
        if (program != nullptr && count_of(threads) > surely) {
            Limits allowed = limits;
            allowed.max_threads = std::min(limits.max_threads,
                                           kernel_threads(device, request.identity, launch, *program).value_or(surely));
            threads = fit_threads(allowed, request);
        }
    }

    int acquire(const char *launch, const char *funcs, const Request &request) {
        slots = 0;
        bytes = 0;
        const bool runs = !call->is_query() || request.runs_in_query != 0;
        if (request.slot_bytes == 0) {
            slots = std::min<int64_t>(request.blocks, INT32_MAX);
        } else if (const int error = reserve(launch, funcs, request, runs); error != 0) {
            slots = 0;
            return error;
        }
        if (!runs) {
            slots = 0;
        } else if (logging()) {
            std::fprintf(stderr,
                         "spillway: %s version=%" PRId64 " blocks=%" PRId64 " slots=%" PRId64 " pool_bytes=%" PRId64
                         " shared_bytes=%" PRId64 "\n",
                         launch, request.version, request.blocks, bytes > 0 ? slots : 0, bytes, request.shared_bytes);
        }
        return 0;
    }

    int read_maxima(int64_t count, int64_t *maxima) const {
        std::fill_n(maxima, count, 0);
        std::array<int64_t, 4096> values{};
        const int64_t total = bytes / value_bytes;
        for (int64_t first = 0; first < total; first += int64_t{values.size()}) {
            const int64_t length = std::min(total - first, int64_t{values.size()});
            if (!driver_of(device).read(device, memory, first * value_bytes, length * value_bytes, values.data())) {
                return fail(halide_error_code_gpu_device_error, "could not read the results of a sizing kernel.");
            }
            for (int64_t i = 0; i < length; i++) {
                int64_t &maximum = maxima[(first + i) % count];
                maximum = std::max(maximum, values.at(static_cast<size_t>(i)));
            }
        }
        return 0;
    }

    void release() {
        if (pool != nullptr) {
            return_pool(pool);
            pool = nullptr;
        }
        if (holds_device_mutex) {
            holds_device_mutex = false;
            call->device_mutex.unlock();
        }
    }

    Limits limits;
    Threads threads = {1, 1, 1};
    int64_t slots = 0;
    uint64_t memory = 0;

private:
    static constexpr int64_t value_bytes = sizeof(int64_t);

    int reserve(const char *launch, const char *funcs, const Request &request, bool runs) {
        const auto refuse = [&](halide_error_code_t code, const std::string &problem) {
            return fail(code, std::string("one slot for ") + funcs + " in " + launch + " needs " +
                                  to_string(request.slot_bytes) + " bytes, but " + problem);
        };
        if (request.blocks > INT32_MAX) {
            return fail(halide_error_code_buffer_extents_too_large,
                        std::string(launch) + " has more than 2^31 - 1 blocks. Use larger tiles.");
        }
        if (device.api == Api::Host) {
            limits = host_limits(request.threads);
        }
        slots = choose_slots(limits, request);
        if (slots == 0) {
            return refuse(halide_error_code_buffer_allocation_too_large, describe_limit(request));
        }
        if (call->is_query()) {
            record_need(request);
        }
        if (!runs) {
            return 0;
        }
        if (device.api != Api::Host) {
            call->device_mutex.lock();
            holds_device_mutex = true;
        }
        const std::optional<Region> region = workspace_region(request);
        if (region) {
            memory = region->handle;
            slots = std::min(slots, region->bytes / request.slot_bytes);
            if (slots <= 0) {
                return refuse(halide_error_code_out_of_memory,
                              "the workspace has " + to_string(std::max<int64_t>(region->bytes, 0)) +
                                  " for it. Size the workspace with spillway::query_workspace.");
            }
        } else {
            pool = take_pool(device, slots, request.slot_bytes);
            if (pool == nullptr) {
                return refuse(device.api == Api::Host ? halide_error_code_out_of_memory
                                                      : halide_error_code_device_malloc_failed,
                              "allocating them failed. Free some memory, or use smaller tiles.");
            }
            memory = pool->memory.handle;
            slots = std::min(slots, pool->bytes / request.slot_bytes);
        }
        bytes = slots * request.slot_bytes;
        return 0;
    }

    std::string describe_limit(const Request &request) const {
        const int64_t limit = byte_limit(limits, request);
        if (request.budget == 0 || limit < request.budget / request.shares) {
            return "a pool here can hold at most " + to_string(limit) + ". Use smaller tiles.";
        }
        const std::string divided =
            request.shares > 1 ? ", divided among " + to_string(request.shares) + " async stages" : "";
        return "max_pool_bytes is " + to_string(request.budget) + divided + ". Raise it, or use smaller tiles.";
    }

    void record_need(const Request &request) const {
        const std::lock_guard lock(call->scope->query_mutex);
        Workspace &need = call->scope->workspace;
        const int64_t wanted = slots * request.slot_bytes;
        if (device.api == Api::Host) {
            need.host_bytes = std::max(need.host_bytes, wanted * request.shares + slice_alignment - 1);
        } else {
            need.device_bytes = std::max(need.device_bytes, wanted);
        }
    }

    std::optional<Region> workspace_region(const Request &request) const {
        if (call->scope == nullptr || call->is_query()) {
            return std::nullopt;
        }
        const Workspace &workspace = call->scope->workspace;
        if (device.api != Api::Host) {
            return workspace.device != 0 ? std::optional(Region{workspace.device, workspace.device_bytes})
                                         : std::nullopt;
        }
        if (workspace.host == nullptr) {
            return std::nullopt;
        }
        const auto start = static_cast<int64_t>(reinterpret_cast<uintptr_t>(workspace.host));
        const int64_t skipped = (slice_alignment - start % slice_alignment) % slice_alignment;
        const int64_t each = (workspace.host_bytes - skipped) / request.shares / slice_alignment * slice_alignment;
        return Region{static_cast<uint64_t>(start + skipped + request.share * each), each};
    }

    Call *call = nullptr;
    Device device;
    Pool *pool = nullptr;
    int64_t bytes = 0;
    bool holds_device_mutex = false;
};

template<typename Fields>
Fields unpack(const int64_t *values) {
    Fields fields;
    std::memcpy(static_cast<void *>(&fields), values, sizeof(fields));
    return fields;
}

static_assert(sizeof(Lease) <= opaque_bytes && std::is_trivially_destructible_v<Lease>);

}  // namespace
}  // namespace spillway::runtime

using namespace spillway::runtime;

int spillway_lease_open(void *lease, void *call, int32_t api, void *context, void *queue, void *const *symbols) {
    Device device{static_cast<Api>(api), context, queue};
    if (device.api != Api::Host) {
        std::copy_n(symbols, device.api == Api::OpenCL ? opencl_symbols.size() : cuda_symbols.size(),
                    device.symbols.begin());
    }
    return (new (lease) Lease)->open(static_cast<Call *>(call), device);
}

int64_t spillway_lease_shared_limit(const void *lease) {
    return static_cast<const Lease *>(lease)->limits.shared_per_block;
}

int spillway_lease_fit_threads(void *lease, const int64_t *request, const char *launch, const void *program) {
    static_cast<Lease *>(lease)->choose_threads(unpack<ThreadRequest>(request), launch,
                                                static_cast<const Program *>(program));
    return 0;
}

int spillway_lease_threads(const void *lease, int32_t dimension) {
    return static_cast<int>(static_cast<const Lease *>(lease)->threads[static_cast<size_t>(dimension)]);
}

int spillway_lease_acquire(void *lease, const char *launch, const char *funcs, const int64_t *request) {
    return static_cast<Lease *>(lease)->acquire(launch, funcs, unpack<Request>(request));
}

int spillway_lease_slots(const void *lease) {
    return static_cast<int>(static_cast<const Lease *>(lease)->slots);
}

uint64_t spillway_lease_memory(const void *lease) {
    return static_cast<const Lease *>(lease)->memory;
}

int spillway_lease_read_maxima(void *lease, int32_t count, int64_t *maxima) {
    return static_cast<Lease *>(lease)->read_maxima(count, maxima);
}

int spillway_lease_release(void *lease) {
    static_cast<Lease *>(lease)->release();
    return 0;
}

void spillway_lease_close(void * /*user_context*/, void *lease) {
    static_cast<Lease *>(lease)->release();
}

const char *spillway_error_message() {
    return error_message.c_str();
}
