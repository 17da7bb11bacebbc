#include "sparse/run/gpus.h"

#include <dlfcn.h>

#include <spillway/sparse/pattern.h>

#include "sparse/run/halide_call.h"

namespace spillway::sparse {

void *HalideGpu::context() const {
    return handle;
}

void HalideGpu::upload(halide_buffer_t &buffer, const Queue &queue) const {
    HalideCall call(queue);
    halide_buffer_t changed = buffer;
    changed.set_host_dirty();
    call.check(halide_copy_to_device(&call, &changed, interface));
    wait(queue);
}

void HalideGpu::download(halide_buffer_t &buffer, const Queue &queue) const {
    HalideCall call(queue);
    halide_buffer_t changed = buffer;
    changed.set_device_dirty();
    call.check(halide_copy_to_host(&call, &changed));
    wait(queue);
}

void HalideGpu::wait(const Queue &queue) const {
    HalideCall call(queue);
    call.check(halide_device_sync_global(&call, interface));
}

void load_driver(const std::string &api, const char *symbol, const char *library) {
    if (dlsym(RTLD_DEFAULT, symbol) == nullptr && dlopen(library, RTLD_LAZY | RTLD_GLOBAL) == nullptr) {
        throw Error("this machine has no " + api + " driver");
    }
}

}  // namespace spillway::sparse
