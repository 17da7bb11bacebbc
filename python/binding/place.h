#ifndef SPILLWAY_PYTHON_PLACE_H
#define SPILLWAY_PYTHON_PLACE_H

#include <optional>

#include "arrays.h"

namespace spillway::python {

/** Where a call runs. */
struct Place {
    int threads;
    bool uses_openmp;
    uintptr_t stream;
    /** None, or a function of a CudaRequest's bytes, device and is_scratch, which returns an address and its owner. */
    nanobind::object allocate;

    /** On the operand's device. It must not outlive the place. */
    template<typename Array>
    sparse::Context context_for(const Array &operand) const {
        return context_on(cuda_device_of(operand));
    }
    sparse::Context context_on(int cuda_device) const;
};

/** Releases the GIL for a call of the library. The library may give memory back while it holds a lock for which a
 * fork, which has the GIL, is waiting. So owners are let go only here, once the call has ended. */
class Unlocked {
public:
    Unlocked() = default;
    Unlocked(const Unlocked &) = delete;
    Unlocked &operator=(const Unlocked &) = delete;
    ~Unlocked();

private:
    std::optional<nanobind::gil_scoped_release> released{std::in_place};
};

}  // namespace spillway::python

#endif
