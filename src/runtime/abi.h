#ifndef SPILLWAY_RUNTIME_ABI_H
#define SPILLWAY_RUNTIME_ABI_H

/** \file
 * The calls that generated code makes into the runtime. They use no halide_* symbol, which C++
 * could not link under JIT: the generated code hands over the context and the driver's functions,
 * and passes errors on to Halide's handler.
 */

#include <array>
#include <cstdint>

#include <HalideRuntime.h>

namespace spillway::runtime {

/** The version of every struct, list and call below. Generated code hands it to spillway_call_begin_at, which refuses
 * any other. Raise it with any change to them. */
constexpr int32_t abi_version = 3;

enum class Api : int32_t { Host, OpenCL, CUDA };

/** Generated code keeps a PipelineCall and its Leases on its stack, in this many bytes each. */
constexpr int opaque_bytes = 384;

/** Slices start on this boundary, the size of the widest vector and of a GPU's cache line. */
constexpr int slice_alignment = 128;

/** The most threads in a block, on every CUDA device. */
constexpr int64_t most_cuda_threads = 1024;

/** The 32-bit words in a launch's counter (lowering/emit/claims.h). The first counts the blocks claimed so far. Each
 * slot then has two, through which one of its threads passes each claim to the others. */
constexpr int64_t counter_words(int64_t slots) {
    return 1 + 2 * slots;
}

/** OpenCL's functions that spillway_lease_open takes, in order. */
constexpr std::array<const char *, 6> opencl_symbols = {"clGetCommandQueueInfo", "clGetDeviceInfo",
                                                        "clCreateBuffer",        "clReleaseMemObject",
                                                        "clEnqueueReadBuffer",   "clFinish"};

/** CUDA's functions that spillway_cuda_set_symbol takes. Generated code asks the runtime for their names, so a change
 * here needs no new version. */
constexpr std::array<const char *, 36> cuda_symbols = {"cuCtxPushCurrent_v2",
                                                       "cuCtxPopCurrent_v2",
                                                       "cuCtxGetDevice",
                                                       "cuDeviceGetAttribute",
                                                       "cuMemAlloc_v2",
                                                       "cuMemFree_v2",
                                                       "cuPointerGetAttribute",
                                                       "cuStreamSynchronize",
                                                       "cuMemcpyDtoH_v2",
                                                       "cuEventCreate",
                                                       "cuEventDestroy_v2",
                                                       "cuEventRecord",
                                                       "cuEventSynchronize",
                                                       "cuStreamWaitEvent",
                                                       "cuThreadExchangeStreamCaptureMode",
                                                       "cuStreamGetCaptureInfo_v2",
                                                       "cuUserObjectCreate",
                                                       "cuGraphRetainUserObject",
                                                       "cuCtxGetId",
                                                       "cuModuleLoadData",
                                                       "cuModuleGetFunction",
                                                       "cuFuncSetAttribute",
                                                       "cuOccupancyMaxActiveBlocksPerMultiprocessor",
                                                       "cuLaunchKernel",
                                                       "cuMemcpyHtoDAsync_v2",
                                                       "cuGetErrorName",
                                                       "cuDeviceGetName",
                                                       "cuEventQuery",
                                                       "cuInit",
                                                       "cuDeviceGetCount",
                                                       "cuDeviceGet",
                                                       "cuDevicePrimaryCtxRetain",
                                                       "cuCtxSynchronize",
                                                       "cuStreamCreate",
                                                       "cuMemHostAlloc",
                                                       "cuMemHostGetDevicePointer_v2"};

/** The further OpenCL functions that it takes to build a Program. */
constexpr std::array<const char *, 7> opencl_program_symbols = {
    "clCreateProgramWithSource", "clBuildProgram",  "clCreateKernelsInProgram", "clGetKernelInfo",
    "clGetKernelWorkGroupInfo",  "clReleaseKernel", "clReleaseProgram"};

/** What it takes to build a pipeline's OpenCL kernels again. Generated code fills it in this order. */
struct Program {
    const halide_buffer_t *source;
    const char *build_options;
    void *const *symbols;  // opencl_symbols, then opencl_program_symbols
};

/** One of a pipeline's CUDA kernels. Generated code fills it in this order. */
struct CudaKernel {
    uint64_t module_id;  // tells its PTX from any other
    const char *ptx;
    const char *name;
};

/** The grid, block and shared memory of a CudaKernel's launch. Generated code fills it in this order. */
struct CudaShape {
    std::array<uint32_t, 3> blocks, threads;
    uint32_t shared_bytes;
};

/** The extents of a block's threads, with x first. */
using Threads = std::array<int64_t, 3>;

/** What a kernel's schedule wants of a block. Generated code fills it in this order. */
struct ThreadRequest {
    Threads asked = {1, 1, 1};
    int64_t max_threads = 0;  // 0: ask the device
    int64_t has_lanes = 0;    // x is a loop over a warp's lanes, and those below count rows of them
    int64_t must_stride = 0;  // the kernel was compiled in no other form
    int64_t points = 1;       // of its largest stage
    int64_t preferred = 1;    // threads to stride over them
    int64_t most = 1;         // that the form that strides was compiled for
    int64_t identity = 0;     // tells this kernel's code from any other's
};

/** A launch that has choices to tune. Generated code fills it in this order. */
struct Site {
    int64_t fingerprint = 0;   // of its code
    int64_t blocks = 0;        // or tasks
    int64_t block_bytes = 0;   // of its Funcs, wherever they go
    int64_t versions = 1;      // that keep different Funcs in shared memory
    int64_t most_threads = 0;  // that can stride; 0 if there is no such form
    int64_t host_threads = 0;  // of Halide's thread pool, for a parallel loop
};

/** What one launch of a kernel or a parallel loop wants. Generated code fills it in this order. */
struct PoolRequest {
    int64_t blocks = 0;         // or tasks
    int64_t threads = 0;        // of a block; on the host, of Halide's thread pool (0 until it starts)
    int64_t shared_bytes = 0;   // of a block
    int64_t slot_bytes = 0;     // 0 if the launch needs no pool
    int64_t index_limit = 0;    // the most bytes that the launch's indices can address
    int64_t max_slots = 0;      // 0: ask the device
    int64_t budget = 0;         // 0: ask the device
    int64_t share = 0;          // which of the ...
    int64_t shares = 1;         // ... leases that `async` lets a call hold at once this one is
    int64_t version = 0;        // for the log
    int64_t runs_in_query = 0;  // query_workspace needs this launch's results
};

}  // namespace spillway::runtime

#pragma GCC visibility push(default)
extern "C" {

/** A call spans one run of a pipeline. It has begun even if this fails. `end` has the signature of a Halide destructor.
 */
int spillway_call_begin_at(void *call, int32_t version);
void spillway_call_end(void *user_context, void *call);
int spillway_call_is_query(const void *call);

/** A lease is opened on a device, then acquires and releases a pool any number of times. Functions
 * that can fail return a halide_error_code_t and set spillway_error_message. */
int spillway_lease_open(void *lease, void *call, int32_t api, void *context, void *queue, void *const *symbols);
/** Makes the choices for the next launch, which hold until the lease is released, and returns whether to try it. A
 * second attempt has the usual choices, and is made only if the first one's were given up. */
int spillway_lease_choose(void *lease, const char *launch, const int64_t *site, int32_t attempt);
/** For choices with which the launch can't run. Returns 0 if they are the usual ones. */
int spillway_lease_give_up_choice(void *lease);
/** See runtime::shared_limit. */
int64_t spillway_lease_shared_limit(const void *lease, int64_t blocks, int64_t threads, int64_t least_bytes,
                                    int64_t wanted);
/** See runtime::striding_threads. `program` is null unless they are OpenCL's. */
int spillway_lease_striding_threads(void *lease, const int64_t *request, const char *launch, const void *program);
/** `kernel` is null, or a CudaKernel, of which the driver is then asked how many blocks are resident. */
int spillway_lease_acquire(void *lease, const char *launch, const char *funcs, const int64_t *request,
                           const void *kernel);
/** `arguments` point to a CudaKernel's scalars and to its halide_buffer_ts. */
int spillway_lease_launch(void *lease, const char *launch, const void *kernel, const void *shape, void *arguments);
int spillway_lease_is_capturing(const void *lease);
/** Fails during a capture, which must not be left with the buffer of this name. */
int spillway_lease_refuse_graph(const void *lease, const char *buffer);
/** 0 if the launch must be skipped. */
int spillway_lease_slots(const void *lease);
uint64_t spillway_lease_memory(const void *lease);
/** The memory from which a kernel's slots claim its blocks, whose first word is 0 between launches. 0 if the slots
 * are to take fixed shares. */
uint64_t spillway_lease_counter(void *lease, int64_t blocks, int64_t budget);
/** Reads the pool as rows of `count` values, and writes each column's maximum. */
int spillway_lease_read_maxima(void *lease, int32_t count, int64_t *maxima);
int spillway_lease_release(void *lease);
/** Releases the pool if it is still held. Has the signature of a Halide destructor. */
void spillway_lease_close(void *user_context, void *lease);

const char *spillway_error_message();

/** From cuda_symbols, or from opencl_symbols and then opencl_program_symbols. */
const char *spillway_symbol_name(int32_t api, int32_t index);

/** How many of cuda_symbols to set, in order, before opening a lease; 0 once that has been done. */
int spillway_cuda_symbols_wanted();
int spillway_cuda_set_symbol(int32_t index, void *address);

/** How many slots the loops nested in a parallel loop get, within each of its slots. */
int spillway_nested_slots(int32_t tasks, int32_t threads, int32_t max_slots);
/** Claims the next of `tasks` iterations, or returns `tasks` if none is left. */
int spillway_next_task(int32_t *counter, int32_t tasks);
/** Adds an offset to a pointer. LLVM assumes that Funcs never alias, so this must be a call that it
 * can't move one Func's accesses across, as malloc is. */
void *spillway_slice(void *base, int64_t offset);

/** Takes the device's memory off a buffer that wraps it. Has the signature of a Halide destructor. */
void spillway_buffer_detach(void *user_context, void *buffer);
/** The buffer if it is on the device, and otherwise one that gives an OpenCL kernel a null pointer. */
halide_buffer_t *spillway_buffer_or_stand_in(halide_buffer_t *buffer);
int spillway_buffer_is_empty(const halide_buffer_t *buffer);

/** For `explain`. Fills in a Limits. */
void spillway_lease_limits(const void *lease, void *limits);
/** What a Tuning calls its device. It lasts until the thread's next call. */
const char *spillway_lease_device_name(const void *lease, int32_t host_threads);
}
#pragma GCC visibility pop

#endif
