#ifndef CONSUMER_PIPELINE_H
#define CONSUMER_PIPELINE_H

#include <spillway/spillway.h>

/** The differences of adjacent squares, 2x + 1, with the squares in the pool. */
inline void define_differences(Halide::Func out) {
    const Halide::Var x("x");
    const Halide::Var block("block");
    const Halide::Var thread("thread");
    Halide::Func squares("squares");
    squares(x) = x * x;
    out(x) = squares(x + 1) - squares(x);
    out.gpu_tile(x, block, thread, 16);
    squares.compute_at(out, block).store_in(spillway::MemoryType::Global).gpu_threads(x);
}

#endif
