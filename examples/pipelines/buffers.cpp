#include "pipelines/buffers.h"

namespace spillway::workloads {

using namespace Halide;

std::vector<int> sizes_of(const Buffer<> &buffer) {
    std::vector<int> sizes;
    sizes.reserve(static_cast<size_t>(buffer.dimensions()));
    for (int d = 0; d < buffer.dimensions(); d++) {
        sizes.push_back(buffer.dim(d).extent());
    }
    return sizes;
}

Buffer<> make_buffer(Type type, const std::vector<int> &sizes) {
    return allocate_even_if_empty<Buffer<>>(type, sizes);
}

ImageParam random_input(Type type, const std::vector<int> &sizes, int limit) {
    Buffer<> values = make_buffer(type, sizes);
    fill_random(*values.raw_buffer(), limit);
    ImageParam input(type, static_cast<int>(sizes.size()));
    input.set(values);
    return input;
}

Buffer<> reference(const Func &output, const std::vector<int> &sizes) {
    // A copy, since realizing a Func forbids some later scheduling. Chains are too slow inlined.
    auto [outputs, env] = Internal::deep_copy({output.function()}, Internal::build_environment({output.function()}));
    for (auto &[name, function] : env) {
        if (Internal::starts_with(name, "stage")) {
            Func(function).compute_root();
        }
    }
    Buffer<> result = make_buffer(output.type(), sizes);
    Func(outputs.front())
        .realize(result, get_host_target().with_feature(Target::NoBoundsQuery).with_feature(Target::NoAsserts));
    return result;
}

}  // namespace spillway::workloads
