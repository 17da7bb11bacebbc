#ifndef SPILLWAY_SPARSE_FROZEN_FORM_H
#define SPILLWAY_SPARSE_FROZEN_FORM_H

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

    /** Unless a form has a quicker way, the host does these. */
    // @{
    virtual void dense_rows(LayerCall &call, int first, Tensor &rows) const;
    virtual void mend(LayerCall &call, const Tensor &x, const Epilogue &epilogue, Tensor &y) const;
    // @}

private:
    const std::shared_ptr<void> scratch_keeper = keep_scratch();
};

}  // namespace spillway::sparse

#endif
