#ifndef SPILLWAY_SPARSE_PREPARED_H
#define SPILLWAY_SPARSE_PREPARED_H

/** \file
 * Passes on CUDA that are checked, planned and given their memory once, and then only launched.
 */

#include <functional>
#include <memory>

#include <spillway/sparse/context.h>

#pragma GCC visibility push(default)
namespace spillway::sparse {

class PreparedPlan {
public:
    /** Runs `passes` once, waits for them, and keeps the kernels that the layers launched on this thread. They must all
     * be on one CUDA stream, and every operand must be a device view, as must a Layer's weights. */
    explicit PreparedPlan(const std::function<void()> &passes);

    /** Launches those kernels again, on the values that the views hold then. It allocates nothing and never waits. Each
     * run follows the one before it on the device, whatever their streams. The layers need not still exist. */
    void run(void *stream = nullptr) const;

    // Declared so that a moved-from plan stays whole.
    PreparedPlan(const PreparedPlan &) = default;
    PreparedPlan &operator=(const PreparedPlan &) = default;

private:
    struct Contents;
    std::shared_ptr<Contents> contents;
};

}  // namespace spillway::sparse
#pragma GCC visibility pop

#endif
