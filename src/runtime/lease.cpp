#include "runtime/lease.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "runtime/cuda_kernels.h"
#include "runtime/opencl_kernels.h"
#include "runtime/shared_memory.h"
#include "runtime/threads.h"

namespace spillway::runtime {
namespace {

using std::to_string;

constexpr int64_t value_bytes = sizeof(int64_t);

thread_local std::string error_message;

bool logging() {
    const char *setting = std::getenv("SPILLWAY_LOG");
    return setting != nullptr && *setting != '\0' && std::strcmp(setting, "0") != 0;
}

}  // namespace

int Lease::open(PipelineCall *owner, const DeviceQueue &where) {
    call = owner;
    device = where;
    const auto found = driver_of(device).limits(device);
    if (!found) {
        return fail(halide_error_code_gpu_device_error, "the driver would not report the device's limits.");
    }
    limits = *found;
    identify_queue(device, call->caller);
    return 0;
}

std::string Lease::device_name(int64_t host_threads) const {
    const std::string name = driver_of(device).name(device);
    return device.api == Api::Host ? name + ", " + to_string(host_limits(host_threads).compute_units) + " threads"
                                   : name;
}

bool Lease::choose(const char *launch, const Site &site, bool is_first_attempt) {
    if (!std::exchange(has_given_up, false) && !is_first_attempt) {
        return false;
    }
    choice = {};
    outcome = {};
    trial = nullptr;
    // Neither a query nor a capture runs anything that could be timed.
    if (call->tuner != nullptr && !call->is_query() && !is_capturing()) {
        trial = &call->tuner->trial_for(device_name(site.host_threads), launch, site);
        choice = trial->search.current().choice;
    } else if (has_tuning()) {
        choice = tuned_choice(device_name(site.host_threads), launch, site);
    }
    choice = is_first_attempt ? choice : TuningChoice();
    return true;
}

bool Lease::give_up_choice() {
    // Fewer slots are taken where more don't fit, so they are never the cause.
    return has_given_up = choice.shared_limit != 0 || choice.threads != 0;
}

int64_t Lease::choose_shared_limit(int64_t blocks, int64_t threads, int64_t least_bytes, int64_t wanted) const {
    return shared_limit(limits, blocks, threads, least_bytes, choice.shared_limit > 0 ? choice.shared_limit : wanted);
}

int64_t Lease::choose_threads(const ThreadRequest &request, const char *launch, const Program *program) {
    int64_t &striding = outcome.striding_threads;
    striding = striding_threads(limits, request, choice.threads);
    const int64_t surely = threads_whatever_the_registers(limits);
    if (program != nullptr && (striding > 0 ? striding : count_of(request.asked)) > surely) {
        Limits allowed = limits;
        allowed.max_threads =
            std::min(limits.max_threads, kernel_threads(device, request.identity, launch, *program).value_or(surely));
        striding = striding_threads(allowed, request, choice.threads);
    }
    return striding;
}

int Lease::acquire(const char *launch, const char *funcs, PoolRequest request, const CudaKernel *kernel) {
    request.max_slots = slots_within(choice.slots, request.max_slots);
    slots = 0;
    bytes = 0;
    const bool runs = !call->is_query() || request.runs_in_query != 0;
    if (request.slot_bytes == 0) {
        slots = std::min<int64_t>(request.blocks, INT32_MAX);
    } else if (const int error = reserve(launch, funcs, request, kernel, runs); error != 0) {
        slots = 0;
        return device.api != Api::Host && give_up_choice() ? 0 : error;
    }
    if (!runs) {
        slots = 0;
    } else if (logging()) {
        std::fprintf(stderr,
                     "spillway: %s version=%" PRId64 " blocks=%" PRId64 " slots=%" PRId64 " pool_bytes=%" PRId64
                     " shared_bytes=%" PRId64 "\n",
                     launch, request.version, request.blocks, bytes > 0 ? slots : 0, bytes, request.shared_bytes);
    }
    if (trial != nullptr) {
        outcome = {bytes > 0 ? slots : 0, request.version, request.shared_bytes, outcome.striding_threads,
                   limits.compute_units};
        driver_of(device).finish(device);
        started = std::chrono::steady_clock::now();
    }
    return 0;
}

int Lease::launch_kernel(const char *launch, const CudaKernel &kernel, const CudaShape &shape, void **arguments) const {
    const std::string problem = cuda_launch(device, limits, kernel, shape, arguments);
    return problem.empty()
               ? 0
               : fail(halide_error_code_gpu_device_error, std::string("kernel ") + launch + " failed: " + problem);
}

uint64_t Lease::counter(int64_t blocks, int64_t budget) {
    // Nothing is known of what a workspace holds, and a graph would repeat the zeroing, or never run it.
    if (pool == nullptr || device.graph != nullptr || slots == 1 || slots >= blocks) {
        return 0;
    }
    const int64_t needed = counter_words(slots) * int64_t{sizeof(uint32_t)};
    return budget == 0 || pool->bytes + needed <= budget ? counter_of(*pool, needed) : 0;
}

int Lease::read_maxima(int64_t count, int64_t *maxima) const {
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

void Lease::release() {
    if (started) {
        driver_of(device).finish(device);
        call->tuner->add_time(*trial, outcome,
                              std::chrono::duration<double>(std::chrono::steady_clock::now() - *started).count());
    }
    started.reset();
    trial = nullptr;
    choice = {};
    if (last_use != nullptr) {
        last_use->record(device);
        last_use = nullptr;
    }
    if (pool != nullptr) {
        return_pool(pool);
        pool = nullptr;
    }
    if (holds_device_mutex) {
        holds_device_mutex = false;
        call->device_mutex.unlock();
    }
}

int Lease::reserve(const char *launch, const char *funcs, const PoolRequest &request, const CudaKernel *kernel,
                   bool runs) {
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
    if (device.graph != nullptr && request.runs_in_query != 0) {
        return fail(
            halide_error_code_gpu_device_error,
            std::string("the host has to read ") + funcs + " from the device, which a CUDA graph can't " +
                "capture. Give their storage a size with bound_storage, or run this pipeline outside the graph.");
    }
    const bool asks_driver = kernel != nullptr && request.max_slots == 0 && request.blocks > limits.compute_units;
    slots = choose_slots(limits, request, asks_driver ? cuda_resident_blocks(device, limits, *kernel, request) : 0);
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
    if (device.api == Api::CUDA) {
        LastUse &use = region ? call->workspace_use : pool->memory.last_use;
        if (!use.precede(device)) {
            return fail(halide_error_code_gpu_device_error, "the stream would not wait for the pool's last kernel.");
        }
        last_use = &use;
    }
    return 0;
}

std::string Lease::describe_limit(const PoolRequest &request) const {
    const int64_t limit = byte_limit(limits, request);
    if (request.budget == 0 || limit < request.budget / request.shares) {
        return "a pool here can hold at most " + to_string(limit) + ". Use smaller tiles.";
    }
    const std::string divided =
        request.shares > 1 ? ", divided among " + to_string(request.shares) + " async stages" : "";
    return "max_pool_bytes is " + to_string(request.budget) + divided + ". Raise it, or use smaller tiles.";
}

void Lease::record_need(const PoolRequest &request) const {
    const std::lock_guard lock(call->scope->query_mutex);
    Workspace &need = call->scope->workspace;
    const int64_t wanted = slots * request.slot_bytes;
    if (device.api == Api::Host) {
        need.host_bytes = std::max(need.host_bytes, wanted * request.shares + slice_alignment - 1);
    } else {
        need.device_bytes = std::max(need.device_bytes, wanted + (device.api == Api::CUDA ? slice_alignment - 1 : 0));
    }
}

std::optional<Lease::Region> Lease::workspace_region(const PoolRequest &request) const {
    if (call->scope == nullptr || call->is_query()) {
        return std::nullopt;
    }
    const Workspace &workspace = call->scope->workspace;
    const bool is_host = device.api == Api::Host;
    const uint64_t start = is_host ? reinterpret_cast<uintptr_t>(workspace.host) : workspace.device;
    if (start == 0) {
        return std::nullopt;
    }
    // A cl_mem is not an address, and OpenCL aligns every one.
    const auto skipped = static_cast<int64_t>(device.api == Api::OpenCL ? 0 : (0 - start) % slice_alignment);
    if (!is_host) {
        return Region{start + static_cast<uint64_t>(skipped), workspace.device_bytes - skipped};
    }
    const int64_t each = (workspace.host_bytes - skipped) / request.shares / slice_alignment * slice_alignment;
    return Region{start + static_cast<uint64_t>(skipped + request.share * each), each};
}

int fail(halide_error_code_t code, const std::string &message) {
    error_message = message;
    return code;
}

const char *latest_error() {
    return error_message.c_str();
}

}  // namespace spillway::runtime
