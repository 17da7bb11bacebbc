#ifndef SPILLWAY_TEST_CUDA_API_H
#define SPILLWAY_TEST_CUDA_API_H

/** \file
 * The part of the driver's API that tests call, with plain types, so that they need no CUDA Toolkit.
 */

#include <cstddef>
#include <cstdint>

namespace spillway::test::cu {

constexpr int invalid_value = 1;
constexpr int out_of_memory = 2;
constexpr int not_found = 500;
constexpr int not_ready = 600;
constexpr int launch_failed = 719;

constexpr int max_dynamic_shared_bytes = 8;  // of a function
constexpr int pointer_context = 1;
constexpr int pointer_buffer_id = 7;
constexpr int pointer_device_ordinal = 9;
constexpr unsigned non_blocking = 1;  // a stream that the legacy stream does not wait for
constexpr uintptr_t legacy_stream = 1;
constexpr uintptr_t per_thread_stream = 2;

enum CaptureMode : int { Global, ThreadLocal, Relaxed };

}  // namespace spillway::test::cu

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
int cuInit(unsigned flags);
int cuDeviceGetCount(int *count);
int cuDeviceGetName(char *name, int length, int device);
int cuCtxCreate_v2(void **context, unsigned flags, int device);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxDestroy_v2(void *context);
int cuCtxPushCurrent_v2(void *context);
int cuCtxPopCurrent_v2(void **context);
int cuCtxSynchronize();

int cuMemAlloc_v2(uint64_t *address, size_t bytes);
int cuMemFree_v2(uint64_t address);
int cuPointerGetAttribute(void *value, int attribute, uint64_t address);
int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t bytes);
int cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes, void *stream);
int cuMemcpyDtoH_v2(void *to, uint64_t from, size_t bytes);

int cuModuleLoadData(void **module, const void *source);
int cuModuleGetFunction(void **function, void *module, const char *name);
int cuFuncSetAttribute(void *function, int attribute, int value);
int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **arguments,
                   void **extra);

int cuStreamCreate(void **stream, unsigned flags);
int cuStreamDestroy_v2(void *stream);
int cuStreamSynchronize(void *stream);
int cuStreamWaitEvent(void *stream, void *event, unsigned flags);
int cuEventCreate(void **event, unsigned flags);
int cuEventRecord(void *event, void *stream);

int cuStreamBeginCapture_v2(void *stream, int mode);
int cuStreamEndCapture(void *stream, void **graph);
int cuGraphInstantiateWithFlags(void **executable, void *graph, uint64_t flags);
int cuGraphLaunch(void *executable, void *stream);
int cuGraphDestroy(void *graph);
int cuGraphExecDestroy(void *executable);
}
// NOLINTEND(readability-identifier-naming)

#endif
