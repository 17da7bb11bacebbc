// The driver's entry points for contexts and memory.

#include "cuda/device/driver.h"

#include <cstdio>

#include <unistd.h>

namespace spillway::test::ptx {
namespace {

constexpr int fault_status = 70;

/** Plain data, since Halide pushes contexts during exit. */
thread_local std::array<void *, 16> context_stack;
thread_local size_t context_depth = 0;

/** So that a fault fails its test even if the caller ignored the error. */
__attribute__((destructor)) void fail_if_faults_are_left() {
    if (!driver().control.faults.empty()) {
        std::fflush(nullptr);
        _exit(fault_status);
    }
}

void push_context(void *context) {
    driver().contexts.at(context);
    if (context_depth == context_stack.size()) {
        throw Fault("contexts are pushed and never popped");
    }
    context_stack.at(context_depth++) = context;
}

Context *new_context() {
    const uint64_t id = ++driver().ids;
    Context *created = driver().contexts.add({id, {id, nullptr, true}});
    created->legacy.context = created;
    return created;
}

Operation copy(const char *name, uint64_t to, uint64_t from, void *host_to, const void *host_from, size_t bytes) {
    return {name, [=, context = &current_context()](Touched &touched) {
                Allocation *source = host_from == nullptr ? &driver().memory.at(from, context) : nullptr;
                Allocation *target = host_to == nullptr ? &driver().memory.at(to, context) : nullptr;
                if (source != nullptr) {
                    touched[source] = false;
                }
                if (target != nullptr) {
                    touched[target] = true;
                }
                if (source != nullptr && target != nullptr) {
                    target->region.copy_from(to - target->address, source->region, from - source->address, bytes);
                } else if (target != nullptr) {
                    target->region.copy_from_host(to - target->address, host_from, bytes);
                } else if (source != nullptr) {
                    source->region.copy_to_host(from - source->address, host_to, bytes);
                }
            }};
}

/** A copy to pageable memory ends before it returns. One from it, or within the device, need not. */
int run_copy(const char *name, void *stream, uint64_t to, uint64_t from, void *host_to, const void *host_from,
             size_t bytes) {
    return enter(name, [&] {
        driver().control.copies++;
        enqueue(stream, copy(name, to, from, host_to, host_from, bytes));
        if (host_to != nullptr) {
            synchronize(stream);
        }
        return 0;
    });
}

}  // namespace

/** Never destroyed, since Halide calls it during exit. */
Driver &driver() {
    static auto *instance = new Driver;
    return *instance;
}

int enter(const char *name, const std::function<int()> &body) {
    const std::lock_guard lock(driver().mutex);
    try {
        return body();
    } catch (const Fault &fault) {
        const std::string &message = driver().control.faults.emplace_back(std::string(name) + ": " + fault.what());
        std::fprintf(stderr, "CUDA fault in %s\n", message.c_str());
        return cu::launch_failed;
    } catch (const std::bad_alloc &) {
        return cu::out_of_memory;
    }
}

Context &current_context() {
    return context_depth > 0 ? driver().contexts.at(context_stack.at(context_depth - 1))
                             : throw Fault("no context is current");
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

Interpreter *spillway_cuda_interpreter() {
    return &driver().control;
}

void spillway_cuda_totals(int64_t *totals) {
    const Interpreter &control = driver().control;
    for (const int64_t total : {control.waits, control.allocations, control.live_bytes, control.live_events}) {
        *totals++ = total;
    }
}

int cuCtxCreate_v2(void **context, unsigned /*flags*/, int /*device*/) {
    return enter(__func__, [&] {
        push_context(*context = new_context());
        return 0;
    });
}

int cuDevicePrimaryCtxRetain(void **context, int /*device*/) {
    return enter(__func__, [&] {
        static Context *const primary = new_context();
        *context = primary;
        return 0;
    });
}

int cuCtxDestroy_v2(void *context) {
    return enter(__func__, [&] {
        const auto is_owned = [&](const auto &object) { return object.context == context; };
        driver().contexts.remove(context);
        driver().memory.free_all_of(context);
        driver().streams.remove_if(is_owned);
        driver().modules.remove_if(is_owned);
        driver().functions.remove_if(is_owned);
        context_depth -= context_depth > 0 && context_stack.at(context_depth - 1) == context ? 1U : 0U;
        return 0;
    });
}

int cuCtxPushCurrent_v2(void *context) {
    return enter(__func__, [&] {
        push_context(context);
        return 0;
    });
}

int cuCtxPopCurrent_v2(void **context) {
    return enter(__func__, [&] {
        *context = &current_context();
        context_depth--;
        return 0;
    });
}

int cuCtxGetId(void *context, uint64_t *id) {
    return enter(__func__, [&] {
        *id = (context != nullptr ? driver().contexts.at(context) : current_context()).id;
        return 0;
    });
}

int cuCtxGetDevice(int *device) {
    return enter(__func__, [&] {
        current_context();
        return *device = 0;
    });
}

int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
    return enter(__func__, [&] {
        check_no_capture_forbids();
        if (bytes == 0) {
            return cu::invalid_value;
        }
        *address = driver().memory.allocate(bytes, &current_context()).address;
        driver().control.allocations++;
        driver().control.live_bytes += static_cast<int64_t>(bytes);
        return 0;
    });
}

/** Only for zeroed memory that the device writes and the host reads. It is never freed. */
int cuMemHostAlloc(void **host, size_t bytes, unsigned /*flags*/) {
    return enter(__func__, [&] {
        check_no_capture_forbids();
        Allocation &allocation = driver().memory.allocate(bytes, &current_context());
        allocation.mirror.resize(bytes);
        allocation.region.copy_from_host(0, *host = allocation.mirror.data(), bytes);
        driver().mapped[*host] = allocation.address;
        return 0;
    });
}

int cuMemHostGetDevicePointer_v2(uint64_t *address, void *host, unsigned /*flags*/) {
    return enter(__func__, [&] {
        *address =
            driver().mapped.count(host) != 0 ? driver().mapped.at(host) : throw Fault("the memory is not mapped");
        return 0;
    });
}

int cuMemFree_v2(uint64_t address) {
    return enter(__func__, [&] {
        check_no_capture_forbids();
        const Allocation *allocation = driver().memory.find(address);
        if (allocation == nullptr || allocation->address != address) {
            throw Fault("the memory is already free, or was never allocated");
        }
        if (!driver().control.frees_wait) {
            check_idle(*allocation);
        }
        driver().control.allocations++;
        driver().control.live_bytes -= static_cast<int64_t>(allocation->region.size);
        driver().memory.free(*allocation);
        return 0;
    });
}

int cuPointerGetAttribute(void *value, int attribute, uint64_t address) {
    return enter(__func__, [&] {
        const Allocation *allocation = driver().memory.find(address);
        if (allocation == nullptr || address - allocation->address >= allocation->region.size) {
            return cu::invalid_value;
        }
        if (attribute == cu::pointer_context) {
            *static_cast<const void **>(value) = allocation->context;
        } else if (attribute == cu::pointer_buffer_id) {
            *static_cast<uint64_t *>(value) = allocation->id;
        } else if (attribute == cu::pointer_device_ordinal) {
            *static_cast<int *>(value) = 0;
        } else {
            throw Fault("the interpreter does not know this attribute");
        }
        return 0;
    });
}

int cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes, void *stream) {
    return run_copy("cuMemcpyHtoD", stream, to, 0, nullptr, from, bytes);
}

int cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t bytes, void *stream) {
    return run_copy("cuMemcpyDtoH", stream, 0, from, to, nullptr, bytes);
}

int cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, void *stream) {
    return run_copy("cuMemcpyDtoD", stream, to, from, nullptr, nullptr, bytes);
}

int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t bytes) {
    return cuMemcpyHtoDAsync_v2(to, from, bytes, nullptr);
}

int cuMemcpyDtoH_v2(void *to, uint64_t from, size_t bytes) {
    return cuMemcpyDtoHAsync_v2(to, from, bytes, nullptr);
}

int cuMemcpyDtoD_v2(uint64_t to, uint64_t from, size_t bytes) {
    return cuMemcpyDtoDAsync_v2(to, from, bytes, nullptr);
}

/** Halide looks it up, and never calls it. */
int cuMemcpy3D_v2(const void * /*copy*/) {
    return enter(__func__, []() -> int { throw Fault("the interpreter does not know this call"); });
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace spillway::test::ptx
