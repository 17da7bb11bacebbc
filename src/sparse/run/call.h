#ifndef SPILLWAY_SPARSE_RUN_CALL_H
#define SPILLWAY_SPARSE_RUN_CALL_H

#include <array>
#include <optional>

#include "sparse/data/storage.h"
#include "sparse/plan/kernel.h"
#include "sparse/run/replay.h"

namespace spillway::sparse {

/** One call of a layer's function. Beside its output, this is all that it changes. */
class LayerCall : public HalideCall {
public:
    /** Checks the context. */
    LayerCall(BackEnd its_back_end, const Context &given);

    template<typename... Arguments>
    void run(const Build &build, int width, Arguments... arguments) {
        // A generated kernel answers a query itself. The others have no pool to tell of.
        if (build.kernel->is_generated || !is_query) {
            launch(*this, build.function, width, arguments...);
        }
        if (replay && !is_query) {
            replay->launches.emplace_back([=, function = build.function, its_pool = pool](HalideCall &later) {
                with_workspace(its_pool.workspace, [&] {
                    launch(later, function, width, arguments...);
                    return 0;
                });
            });
        }
    }

    /** For the kinds that have one kernel. */
    const Build &only(Kind kind, Type type) const;

    /** The kernel that copies W's values into a format. */
    const Build &gather_for(const Format &format) const;

    /** For what only the host can do. Throws if the call is replayed. */
    void refuse_replay(const std::string &why) const;

    /** Records that a kernel has written the array, unless it was only queried. */
    void wrote(Storage &array) const;
    void wrote(Matrix &matrix) const;

    /** Writes zeros to an array of float32. */
    void clear(Storage &array);

    /** For the work on its queue. */
    void wait() const;

    /** Empty unless the caller gave one for this device. */
    std::optional<Workspace> workspace() const;

    const BackEnd back_end;
    const int threads;
    /** Within query_workspace, where kernels compute nothing. */
    const bool is_query;

    /** Whether memory that a kernel spills has to be lent to it, since the runtime's cached pools won't do. */
    bool lends_pools() const {
        return queue.allocator != nullptr || is_prepared();
    }

    bool is_prepared() const {
        return queue.is_replayed && queue.graph == nullptr;
    }

    /** What its kernels are being lent, if anything. */
    struct Pool {
        Workspace workspace;
        std::shared_ptr<void> memory;
    } pool;

private:
    template<typename... Arguments>
    static void launch(HalideCall &call, int (*function)(void **), int width, Arguments... arguments) {
        std::array<void *, 1 + sizeof...(Arguments)> pointers = {nullptr, pointer_to(arguments)...};
        call.run(function, width, pointers.data());
    }

    std::shared_ptr<Replay> replay;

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
