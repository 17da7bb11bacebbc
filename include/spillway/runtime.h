#ifndef SPILLWAY_RUNTIME_H
#define SPILLWAY_RUNTIME_H

/** \file
 * Control over the pools that compiled pipelines use. A *pool* is the scratch memory of a kernel or a parallel loop. It
 * is divided into *slots*, one for each block or task that runs at once, and is cached between calls. Needs no
 * libHalide: link Spillway::Runtime.
 */

#include <cstddef>
#include <cstdint>
#include <functional>

#pragma GCC visibility push(default)
namespace spillway {

/** Frees every cached pool that no call or CUDA graph is using, and returns their bytes. Call it before
 * halide_device_release. */
int64_t release_pools();

/** Where the pools of `parallel` loops come from. They outlive the call that made them, so they can't
 * come from a call's custom_malloc. */
struct HostAllocator {
    /** Returns null on failure. Any alignment will do. Neither function may throw or run a pipeline. */
    std::function<void *(size_t bytes)> allocate;
    std::function<void(void *)> free;
};

/** Takes the process's later host pools from `allocator`, or from malloc if it is empty. Pools of the
 * allocator before it are freed by that one: idle ones now, and the others as their calls end. Returns
 * false, and changes nothing, if only one of the two functions is set. */
bool set_host_allocator(HostAllocator allocator);

/** Memory that the caller provides in place of the cached pools. Where a pointer is null, that side
 * keeps using the cache. A workspace smaller than a call asks for gives it fewer slots. */
struct Workspace {
    /** For `parallel` loops. Any alignment. */
    void *host = nullptr;
    int64_t host_bytes = 0;
    /** For kernels: a cl_mem, or a CUdeviceptr of any alignment, of the context that the pipeline runs in. */
    uint64_t device = 0;
    int64_t device_bytes = 0;
};

/** Sets the two sizes in `workspace` to what the pipelines run by `call` on this thread need. They
 * check their arguments and size their pools but compute nothing, and leave their outputs
 * unspecified. Returns the result of `call`. */
int query_workspace(Workspace &workspace, const std::function<int()> &call);

/** Gives `workspace` to the pipelines run by `call` on this thread. Kernels may still be using it
 * when they return, until the device is synchronized. Returns the result of `call`. */
int with_workspace(const Workspace &workspace, const std::function<int()> &call);

}  // namespace spillway
#pragma GCC visibility pop

#endif
