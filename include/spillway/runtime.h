#ifndef SPILLWAY_RUNTIME_H
#define SPILLWAY_RUNTIME_H

/** \file
 * Control over the pools that compiled pipelines use. Needs no libHalide: link Spillway::Runtime.
 */

#include <cstdint>
#include <functional>

namespace spillway {

/** Frees every cached pool that no call is using, and returns their bytes. Call it before
 * halide_device_release. */
int64_t release_pools();

/** Memory that the caller provides in place of the cached pools. Where a pointer is null, that side
 * keeps using the cache. A workspace smaller than a call asks for gives it fewer slots. */
struct Workspace {
    /** For `parallel` loops. Any alignment. */
    void *host = nullptr;
    int64_t host_bytes = 0;
    /** For kernels: a cl_mem or a CUdeviceptr of the context that the pipeline runs in. */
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

#endif
