#ifndef SPILLWAY_LOWERING_CAPTURE_STRETCHES_H
#define SPILLWAY_LOWERING_CAPTURE_STRETCHES_H

/** \file
 * Finds which threads have work in each stretch of a kernel, that is, between one barrier and the next. Halide gives a
 * block the threads of its widest stage along each dimension, and puts each narrower stage under a condition. The
 * stage's own extents, its *shape*, are recovered from those conditions, and each position within the shape is a
 * *point*. A block that runs on fewer threads (emit/stride_threads.h) then loops only over points that have work.
 */

#include <array>
#include <functional>

#include "lowering/capture/kernel.h"

namespace spillway::lowering {

/** Extents along x, y and z, which the host can evaluate. */
using Shape = std::array<Expr, 3>;

/** The shape of the block that a kernel's schedule asks for. */
Shape shape_of(const Kernel &kernel);

/** The product of the extents, in 64 bits. */
Expr points_in(const Shape &shape);

/** A shape that holds every thread which passes the guards around this place in the kernel's body. */
Shape shape_at(const Kernel &kernel, const Context &place);

/** Replaces each stretch that does anything. `rewrite` gets them in order, each inside its own copy of those lets
 * around it that depend on the thread. */
Stmt rewrite_stretches(const Kernel &kernel, const std::function<Stmt(const Stmt &)> &rewrite);

struct Stretch {
    Shape shape;
    /** The arrays of a thread's own that it touches. */
    std::set<std::string> arrays;
    int64_t nodes = 0;
};

/** Describes the stretches, in the order of rewrite_stretches. Those that touch the same private array get the same
 * shape, so that a point falls to the same thread in all of them. */
std::vector<Stretch> stretches_of(const Kernel &kernel);

}  // namespace spillway::lowering

#endif
