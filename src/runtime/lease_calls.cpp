// The calls that generated code makes on a Lease.

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <new>
#include <type_traits>

#include "runtime/lease.h"

namespace spillway::runtime {
namespace {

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
    DeviceQueue device{static_cast<Api>(api), context, queue};
    if (device.api == Api::OpenCL) {
        std::copy_n(symbols, device.symbols.size(), device.symbols.begin());
    }
    return (new (lease) Lease)->open(static_cast<PipelineCall *>(call), device);
}

int spillway_lease_choose(void *lease, const char *launch, const int64_t *site, int32_t attempt) {
    return static_cast<Lease *>(lease)->choose(launch, unpack<Site>(site), attempt == 0) ? 1 : 0;
}

int spillway_lease_give_up_choice(void *lease) {
    return static_cast<Lease *>(lease)->give_up_choice() ? 1 : 0;
}

int64_t spillway_lease_shared_limit(const void *lease, int64_t blocks, int64_t threads, int64_t least_bytes,
                                    int64_t wanted) {
    return static_cast<const Lease *>(lease)->choose_shared_limit(blocks, threads, least_bytes, wanted);
}

int spillway_lease_striding_threads(void *lease, const int64_t *request, const char *launch, const void *program) {
    return static_cast<int>(static_cast<Lease *>(lease)->choose_threads(unpack<ThreadRequest>(request), launch,
                                                                        static_cast<const Program *>(program)));
}

int spillway_lease_acquire(void *lease, const char *launch, const char *funcs, const int64_t *request,
                           const void *kernel) {
    return static_cast<Lease *>(lease)->acquire(launch, funcs, unpack<PoolRequest>(request),
                                                static_cast<const CudaKernel *>(kernel));
}

int spillway_lease_launch(void *lease, const char *launch, const void *kernel, const void *shape, void *arguments) {
    static_assert(offsetof(halide_buffer_t, device) == 0, "the driver finds a buffer's address where the buffer is");
    return static_cast<Lease *>(lease)->launch_kernel(launch, *static_cast<const CudaKernel *>(kernel),
                                                      *static_cast<const CudaShape *>(shape),
                                                      static_cast<void **>(arguments));
}

int spillway_lease_is_capturing(const void *lease) {
    return static_cast<const Lease *>(lease)->is_capturing() ? 1 : 0;
}

int spillway_lease_refuse_graph(const void *lease, const char *buffer) {
    return !static_cast<const Lease *>(lease)->is_capturing()
               ? 0
               : fail(halide_error_code_gpu_device_error,
                      std::string("the buffer of ") + buffer +
                          " goes back to Halide when the call returns, so a CUDA graph can't capture this pipeline. "
                          "Make it an output, or compute it inside its consumer's kernel and not in Heap.");
}

int spillway_lease_slots(const void *lease) {
    return static_cast<int>(static_cast<const Lease *>(lease)->slots);
}

uint64_t spillway_lease_memory(const void *lease) {
    return static_cast<const Lease *>(lease)->memory;
}

uint64_t spillway_lease_counter(void *lease, int64_t blocks, int64_t budget) {
    return static_cast<Lease *>(lease)->counter(blocks, budget);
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

void spillway_lease_limits(const void *lease, void *limits) {
    *static_cast<Limits *>(limits) = static_cast<const Lease *>(lease)->limits;
}

const char *spillway_lease_device_name(const void *lease, int32_t host_threads) {
    thread_local std::string name;
    name = static_cast<const Lease *>(lease)->device_name(host_threads);
    return name.c_str();
}

const char *spillway_error_message() {
    return latest_error();
}
