#ifndef SPILLWAY_LOWERING_CAPTURE_STRETCHES_H
#define SPILLWAY_LOWERING_CAPTURE_STRETCHES_H

/** \file
 * Halide gives a block the threads of its widest stage along each dimension, and puts each narrower stage under a
 * condition. This finds from those conditions which threads have work in each stretch between barriers.
 */

#include <array>
#include <functional>

#include "lowering/capture/kernel.h"

namespace spillway::lowering {

/** Extents along x, y and z, which the host can evaluate. */
using Shape = std::array<Expr, 3>;

/** Of the threads that a kernel's schedule asks for. */
Shape shape_of(const Kernel &kernel);

/** 64-bit. */
Expr points_in(const Shape &shape);

/** No thread outside it passes the guards of this place in the kernel's body. */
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

/** In the same order. Those that touch one array have one shape, so that a point falls to one thread in all of them. */
std::vector<Stretch> stretches_of(const Kernel &kernel);

}  // namespace spillway::lowering

#endif
