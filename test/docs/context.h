#ifndef SPILLWAY_TEST_DOCS_CONTEXT_H
#define SPILLWAY_TEST_DOCS_CONTEXT_H

#include <iostream>

#include <spillway/spillway.h>

/** What the docs' shorter examples take for granted. Each becomes the body of a member function. */
struct DocsContext {
    DocsContext() {
        stage(x, y) = x + y;
        out(x, y) = stage(x, y) + stage(x + 1, y);
        out.gpu_tile(x, y, xo, yo, xi, yi, 8, 8);
    }

    /** Stands for an AOT pipeline. */
    static int blur(const Halide::Buffer<int> & /*input*/, const Halide::Buffer<int> & /*output*/) {
        return 0;
    }

    Halide::Var x, y, xo, yo, xi, yi;
    Halide::Func stage, out;
    Halide::Target target = Halide::get_host_target().with_feature(Halide::Target::OpenCL);
    Halide::Buffer<int> buffer{64, 64}, input, output;
    uint64_t device_memory = 0;
};

#endif
