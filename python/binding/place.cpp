#include "place.h"

#include <utility>

#include <nanobind/stl/pair.h>

#include "openmp.h"

namespace spillway::python {
namespace {

namespace nb = nanobind;

thread_local std::vector<PyObject *> given_back;

/** Needs the GIL. */
void let_go_of_owners() {
    for (PyObject *owner : std::exchange(given_back, {})) {
        Py_DECREF(owner);
    }
}

std::shared_ptr<void> allocate_through(nb::handle allocate, const sparse::CudaRequest &request) {
    const nb::gil_scoped_acquire locked;
    let_go_of_owners();
    auto [address, owner] =
        nb::cast<std::pair<uintptr_t, nb::object>>(allocate(request.bytes, request.device, request.is_scratch));
    return {reinterpret_cast<void *>(address),  // NOLINT(performance-no-int-to-ptr)
            [held = owner.release().ptr()](void * /*memory*/) {
                // Python itself destroys a layer, with the GIL.
                if (PyGILState_Check() != 0) {
                    Py_DECREF(held);
                } else {
                    given_back.push_back(held);
                }
            }};
}

}  // namespace

sparse::Context Place::context_on(int cuda_device) const {
    sparse::Context context{cuda_device, reinterpret_cast<void *>(stream), threads};  // NOLINT(*-to-ptr)
    if (uses_openmp && threads > 1) {
        run_on_openmp(context);
    }
    if (!allocate.is_none()) {
        context.allocator = [function = nb::handle(allocate)](const sparse::CudaRequest &request) {
            return allocate_through(function, request);
        };
    }
    return context;
}

Unlocked::~Unlocked() {
    released.reset();
    if (!given_back.empty()) {
        let_go_of_owners();
    }
}

}  // namespace spillway::python
