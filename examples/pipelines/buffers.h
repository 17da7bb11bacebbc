#ifndef SPILLWAY_EXAMPLES_BUFFERS_H
#define SPILLWAY_EXAMPLES_BUFFERS_H

/** \file
 * Inputs and expected outputs for JIT pipelines.
 */

#include <Halide.h>

#include "pipelines/fill.h"

namespace spillway::workloads {

std::vector<int> sizes_of(const Halide::Buffer<> &buffer);

/** Unlike Buffer's constructor, allocates an empty one too. */
Halide::Buffer<> make_buffer(Halide::Type type, const std::vector<int> &sizes);

/** Seeded values in [0, limit), as a parameter that is bound to them. */
Halide::ImageParam random_input(Halide::Type type, const std::vector<int> &sizes, int limit = usual_limit);

template<typename T>
Halide::ImageParam input_of(const std::vector<T> &values) {
    Halide::Buffer<T> buffer(static_cast<int>(values.size()));
    std::copy(values.begin(), values.end(), buffer.data());
    buffer.set_host_dirty();
    Halide::ImageParam input(Halide::type_of<T>(), 1);
    input.set(buffer);
    return input;
}

/** Runs an algorithm that has no schedule yet on the CPU, with stock Halide. */
Halide::Buffer<> reference(const Halide::Func &output, const std::vector<int> &sizes);

}  // namespace spillway::workloads

#endif
