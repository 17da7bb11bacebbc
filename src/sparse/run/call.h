#ifndef SPILLWAY_SPARSE_RUN_CALL_H
#define SPILLWAY_SPARSE_RUN_CALL_H

#include <array>

#include "sparse/data/storage.h"
#include "sparse/plan/kernel.h"
#include "sparse/run/halide_call.h"

namespace spillway::sparse {

/** One call of a layer's function. Beside its output, this is all that it changes. */
class Call : public HalideCall {
public:
    /** Checks the context. */
    Call(BackEnd its_back_end, const Context &given);

    template<typename... Arguments>
    void run(const Build &build, int width, Arguments... arguments) {
        std::array<void *, 1 + sizeof...(Arguments)> pointers = {nullptr, pointer_to(arguments)...};
        // A generated kernel answers a query itself. The others have no pool to tell of.
        if (build.kernel->is_generated || !is_query) {
            HalideCall::run(build.function, width, pointers.data());
        }
    }

    /** For the kinds that have one kernel. */
    const Build &only(Kind kind, Type type) const;

    /** The kernel that copies W's values into a format. */
    const Build &gather_for(const Format &format) const;

    /** Records that a kernel has written the array, unless it was only queried. */
    void wrote(Storage &array) const;
    void wrote(Matrix &matrix) const;

    /** For the work on its queue. */
    void wait() const;

    /** Empty unless the caller gave one for this device. */
    std::optional<Workspace> workspace() const;

    const BackEnd back_end;
    const int threads;
    /** Within query_workspace, where kernels compute nothing. */
    const bool is_query;

private:
    static void *pointer_to(Argument &buffer) {
        return buffer.get();
    }
    template<typename Scalar, typename = std::enable_if_t<std::is_scalar_v<Scalar>>>
    static void *pointer_to(Scalar &value) {
        return static_cast<void *>(&value);
    }
};

}  // namespace spillway::sparse

#endif
