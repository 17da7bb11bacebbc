#ifndef SPILLWAY_SPARSE_RUN_GRAPH_WATCH_H
#define SPILLWAY_SPARSE_RUN_GRAPH_WATCH_H

/** \file
 * Tells whether a CUDA graph still has the addresses of something, which then must not move. It is exported for the
 * Python package alone.
 */

#include <spillway/sparse/context.h>

#pragma GCC visibility push(default)
namespace spillway::sparse {

class GraphWatch {
public:
    /** If the context's stream is being captured, the watch is held until that graph and its executables are gone. */
    void note(const Context &context) const;

    /** The driver may tell of a graph's end a moment after it. */
    bool is_held() const;

    /** Gives back the memory that only ended graphs were keeping, as any pass on CUDA does. */
    static void sweep();

private:
    std::shared_ptr<void> token = std::make_shared<char>();
};

}  // namespace spillway::sparse
#pragma GCC visibility pop

#endif
