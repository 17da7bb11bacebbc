// Small calls for what Halide's IR can't say by itself.

#include <algorithm>

#include "runtime/abi.h"
#include "runtime/slots.h"

int spillway_nested_slots(int32_t tasks, int32_t threads, int32_t max_slots) {
    const int64_t wanted = max_slots > 0 ? max_slots : spillway::runtime::host_limits(threads).compute_units;
    const int64_t outer = std::clamp<int64_t>(tasks, 1, wanted);
    return static_cast<int>((wanted + outer - 1) / outer);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the check can't see the atomic write.
int spillway_next_task(int32_t *counter, int32_t tasks) {
    int32_t next = __atomic_load_n(counter, __ATOMIC_RELAXED);
    while (next < tasks &&
           !__atomic_compare_exchange_n(counter, &next, next + 1, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
    return next;
}

const char *spillway_symbol_name(int32_t api, int32_t index) {
    using namespace spillway::runtime;
    const auto position = static_cast<size_t>(index);
    if (static_cast<Api>(api) == Api::CUDA) {
        return cuda_symbols.at(position);
    }
    return position < opencl_symbols.size() ? opencl_symbols.at(position)
                                            : opencl_program_symbols.at(position - opencl_symbols.size());
}

void *spillway_slice(void *base, int64_t offset) {
    return static_cast<char *>(base) + offset;
}

void spillway_buffer_detach(void *user_context, void *buffer) {
    auto *wrapper = static_cast<halide_buffer_t *>(buffer);
    if (wrapper->device_interface != nullptr) {
        wrapper->device_interface->detach_native(user_context, wrapper);
    }
}

halide_buffer_t *spillway_buffer_or_stand_in(halide_buffer_t *buffer) {
    // Halide's OpenCL runtime reads an offset and a cl_mem through a buffer's `device`.
    static const std::array<uint64_t, 2> no_memory = {};
    static halide_buffer_t stand_in = [] {
        halide_buffer_t made = {};
        made.device = reinterpret_cast<uintptr_t>(no_memory.data());
        return made;
    }();
    return buffer->device != 0 ? buffer : &stand_in;
}

int spillway_buffer_is_empty(const halide_buffer_t *buffer) {
    const auto is_empty = [](const halide_dimension_t &dim) { return dim.extent <= 0; };
    return std::any_of(buffer->dim, buffer->dim + buffer->dimensions, is_empty) ? 1 : 0;
}
