#include "support/halide_test.h"

#include <cmath>
#include <cstring>
#include <random>

namespace spillway::test {
namespace {

template<typename Action>
void with_element_type(Type type, Action action) {
    const auto attempt = [&](auto... zeros) { ((type == type_of<decltype(zeros)>() ? action(zeros) : void()), ...); };
    attempt(uint8_t{}, int8_t{}, uint16_t{}, int16_t{}, uint32_t{}, int32_t{}, uint64_t{}, int64_t{}, float{});
}

std::vector<int> sizes_of(const Buffer<> &buffer) {
    std::vector<int> sizes;
    sizes.reserve(static_cast<size_t>(buffer.dimensions()));
    for (int d = 0; d < buffer.dimensions(); d++) {
        sizes.push_back(buffer.dim(d).extent());
    }
    return sizes;
}

}  // namespace

Target cpu() {
    return get_host_target();
}

Target opencl() {
    return get_host_target().with_feature(Target::OpenCL);
}

Target cuda() {
    return get_host_target().with_feature(Target::CUDA).with_feature(Target::CUDACapability80);
}

Options with_slots(int slots) {
    Options options;
    options.max_slots = slots;
    return options;
}

Buffer<> make_buffer(Type type, const std::vector<int> &sizes) {
    std::vector<int> allocated = sizes;
    std::replace(allocated.begin(), allocated.end(), 0, 1);
    Buffer<> buffer(type, allocated);
    for (size_t d = 0; d < sizes.size(); d++) {
        buffer.raw_buffer()->dim[d].extent = sizes[d];
    }
    return buffer;
}

ImageParam random_input(Type type, const std::vector<int> &sizes, int limit) {
    Buffer<> values = make_buffer(type, sizes);
    std::mt19937 random(static_cast<unsigned>(values.number_of_elements()));
    with_element_type(type, [&](auto zero) {
        using T = decltype(zero);
        values.as<T>().for_each_value(
            [&](T &value) { value = static_cast<T>(random() % static_cast<unsigned>(limit)); });
    });
    values.set_host_dirty();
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
    Func(outputs.front()).realize(result, cpu().with_feature(Target::NoBoundsQuery).with_feature(Target::NoAsserts));
    return result;
}

testing::AssertionResult same_values(const Buffer<> &actual, const Buffer<> &expected) {
    if (actual.type() != expected.type() || sizes_of(actual) != sizes_of(expected)) {
        return testing::AssertionFailure() << "the buffers differ in type or shape";
    }
    testing::AssertionResult result = testing::AssertionFailure() << "can't compare values of this type";
    with_element_type(actual.type(), [&](auto zero) {
        using T = decltype(zero);
        const T *got = static_cast<const T *>(actual.data());
        const T *wanted = static_cast<const T *>(expected.data());
        std::vector<size_t> wrong;
        for (size_t i = 0; i < expected.number_of_elements(); i++) {
            const double error = std::abs(static_cast<double>(got[i]) - static_cast<double>(wanted[i]));
            if (std::is_integral_v<T> ? got[i] != wanted[i]
                                      : !(error <= 1e-4 * std::abs(static_cast<double>(wanted[i])) + 1e-9)) {
                wrong.push_back(i);
            }
        }
        result = wrong.empty() ? testing::AssertionSuccess()
                               : testing::AssertionFailure()
                                     << wrong.size() << " of " << expected.number_of_elements()
                                     << " values are wrong; element " << wrong.front() << " is " << +got[wrong.front()]
                                     << ", not " << +wanted[wrong.front()];
    });
    return result;
}

testing::AssertionResult computes(Func &output, const Buffer<> &expected, const Target &target) {
    Buffer<> actual = make_buffer(expected.type(), sizes_of(expected));
    if (actual.number_of_elements() > 0) {
        std::memset(actual.data(), 0xA5, actual.size_in_bytes());
        actual.set_host_dirty();
    }
    const std::string error = error_of([&] { output.realize(actual, target); });
    if (!error.empty()) {
        return testing::AssertionFailure() << error;
    }
    actual.copy_to_host();
    return same_values(actual, expected);
}

testing::AssertionResult pooled_computes(Func output, const Buffer<> &expected, const Target &target,
                                         const Options &options) {
    const std::string error = error_of([&] { enable(output, options); });
    return error.empty() ? computes(output, expected, target) : testing::AssertionFailure() << error;
}

std::string error_of(const std::function<void()> &action) {
    try {
        action();
    } catch (const Halide::Error &error) {
        return error.what();
    }
    return "";
}

Internal::Stmt lowered(Func output, const Target &target, const Options &options) {
    enable(output, options);
    return output.compile_to_module(output.infer_arguments(), "pipeline", target).get_conceptual_stmt();
}

}  // namespace spillway::test
