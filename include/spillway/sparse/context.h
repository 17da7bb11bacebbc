#ifndef SPILLWAY_SPARSE_CONTEXT_H
#define SPILLWAY_SPARSE_CONTEXT_H

/** \file
 * What a program that embeds a layer lends it: a GPU's memory, a stream, threads and scratch.
 */

#include <cstdint>
#include <functional>
#include <memory>

#include <spillway/runtime.h>

#pragma GCC visibility push(default)
namespace spillway::sparse {

enum class Device { Cpu, OpenCL, Cuda };

/** Memory of yours on a GPU. */
struct DeviceMemory {
    Device device = Device::Cuda;
    /** A CUdeviceptr, or a cl_mem, which is used from its start. */
    uint64_t handle = 0;
};

/** Memory that a call needs on CUDA. */
struct CudaRequest {
    size_t bytes;
    int device;
    /** The stream that the call runs on. */
    void *stream;
    /** Scratch is used only on that stream, and is given back when the call returns, while its work may still be queued
     * there. Other memory must be ready for any stream, even during a capture, and is given back once its work has
     * ended. */
    bool is_scratch;
};

/** Returns a pointer whose value is the device's address, aligned to 16 bytes, and whose deleter gives the memory back.
 * The deleter may run on any thread that uses the library, and must not use it itself. What the allocator throws comes
 * out of the call. */
using CudaAllocator = std::function<std::shared_ptr<void>(const CudaRequest &request)>;

/** Where one call runs. Calls with different contexts can run at once. */
struct Context {
    /** The CUDA device, whose primary context is used. -1 means HL_GPU_DEVICE, or else the largest. */
    int cuda_device = -1;
    /** A CUstream of that device, or an in-order cl_command_queue, whose context is then used. Null means
     * CUDA's legacy stream, or the library's own OpenCL queue. */
    void *stream = nullptr;

    /** The most threads that a pass uses on a CPU. 0 means what set_threads gave. */
    int threads = 0;
    /** Stands in for the library's threads. It must call `run` once on each number below `tasks`, in any order
     * and on any threads, and then return. `tasks` is at most `threads`, and no task waits for another.
     * What it throws comes out of the pass, but a `backward` that has begun to write finishes without it. */
    std::function<void(int tasks, const std::function<void(int task)> &run)> parallel_for = {};

    /** Scratch memory to use in place of the library's cached pools. Plan::scratch_bytes is enough. */
    Workspace workspace = {};
    /** If it is set, all of the CUDA memory that the call takes comes from it, and no scratch is cached. */
    CudaAllocator allocator = {};
};

}  // namespace spillway::sparse
#pragma GCC visibility pop

#endif
