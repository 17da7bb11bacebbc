#ifndef SPILLWAY_RUNTIME_CUDA_H
#define SPILLWAY_RUNTIME_CUDA_H

/** \file
 * Calls into the same CUDA driver that Halide's runtime uses. The few constants that we need from NVIDIA's
 * header are spelled out where they are used, so that building takes no CUDA Toolkit.
 */

#include "runtime/driver.h"

// Spillway::Sparse uses these too.
#pragma GCC visibility push(default)
namespace spillway::runtime {

/** Positions in cuda_symbols. */
enum class Cu : size_t {
    CtxPushCurrent,
    CtxPopCurrent,
    CtxGetDevice,
    DeviceGetAttribute,
    MemAlloc,
    MemFree,
    PointerGetAttribute,
    StreamSynchronize,
    MemcpyDtoH,
    EventCreate,
    EventDestroy,
    EventRecord,
    EventSynchronize,
    StreamWaitEvent,
    ThreadExchangeStreamCaptureMode,
    StreamGetCaptureInfo,
    UserObjectCreate,
    GraphRetainUserObject,
    CtxGetId,
    ModuleLoadData,
    ModuleGetFunction,
    FuncSetAttribute,
    OccupancyMaxActiveBlocks,
    LaunchKernel,
    MemcpyHtoDAsync,
    GetErrorName,
    DeviceGetName,
    EventQuery,
    Init,
    DeviceGetCount,
    DeviceGet,
    DevicePrimaryCtxRetain,
    CtxSynchronize,
    StreamCreate,
    MemHostAlloc,
    MemHostGetDevicePointer,
    Count
};
static_assert(static_cast<size_t>(Cu::Count) == cuda_symbols.size());

/** Null if the driver is too old to have it. */
void *cuda_function(Cu function);

/** Returns a CUresult. */
template<typename... Args>
int call_cuda(Cu function, Args... args) {
    constexpr int cuda_error_not_found = 500;
    auto *const address = reinterpret_cast<int (*)(Args...)>(cuda_function(function));
    return address != nullptr ? address(args...) : cuda_error_not_found;
}

/** Makes a context current. It also lifts the ban that capturing a graph puts on allocating and waiting,
 * which is there for callers who would expect the graph to repeat them. */
class CudaScope {
public:
    explicit CudaScope(void *context);
    CudaScope(const CudaScope &) = delete;
    CudaScope &operator=(const CudaScope &) = delete;
    ~CudaScope();

private:
    bool is_pushed;
    int capture_mode;
};

}  // namespace spillway::runtime
#pragma GCC visibility pop

#endif
