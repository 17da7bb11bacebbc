#ifndef SPILLWAY_SPARSE_FROZEN_FORM_H
#define SPILLWAY_SPARSE_FROZEN_FORM_H

/** \file
 * The interface behind FrozenLayer. A frozen layer's W never changes, so it is kept only in the *form* that its kernels
 * read. run/frozen.cpp picks the form from the device and the density: a bitmap or indexed values on a CPU, packets on
 * CUDA, and otherwise the packing that training uses.
 */

#include "sparse/run/loan.h"

namespace spillway::sparse {

/** One of the ways in which a frozen layer can hold W, with the kernels that read it. It never changes. Its functions
 * are as in FrozenLayer, and their operands have been checked. */
class FrozenForm {
public:
    virtual ~FrozenForm() = default;

    virtual void forward(LayerCall &call, Schedule forced, const Tensor &x, const Epilogue &epilogue,
                         Tensor &y) const = 0;
    virtual Plan plan(Schedule forced, int batch, Type type, Layout layout) const = 0;
    virtual int64_t bytes() const = 0;
    virtual Matrix unpack() const = 0;

    virtual void upload(LayerCall & /*call*/) const {}

    virtual std::vector<Schedule> schedules(Type /*type*/) const {
        return {};
    }

    virtual bool dense_is_faster(int /*batch*/, Type /*type*/) const {
        return false;
    }

    /** By default these two run on the host. A form overrides them if it has a quicker way. */
    // @{
    virtual void dense_rows(LayerCall &call, int first, Tensor &rows) const;
    virtual void mend(LayerCall &call, const Tensor &x, const Epilogue &epilogue, Tensor &y) const;
    // @}

private:
    const std::shared_ptr<void> scratch_keeper = keep_scratch();
};

}  // namespace spillway::sparse

#endif
