#include "support/halide_test.h"

#include <cmath>
#include <cstring>

#include "lowering/prepare/trial.h"

namespace spillway::test {
namespace {

template<typename Action>
void with_element_type(Type type, Action action) {
    const auto attempt = [&](auto... zeros) { ((type == type_of<decltype(zeros)>() ? action(zeros) : void()), ...); };
    attempt(uint8_t{}, int8_t{}, uint16_t{}, int16_t{}, uint32_t{}, int32_t{}, uint64_t{}, int64_t{}, float{});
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

Target gpu() {
    return on_cuda() ? cuda() : opencl();
}

void OnGpu::SetUp() {
    GpuTest::SetUp();
    // On CUDA, Halide would round its buffers up and recycle them, which hides their sizes and what is unwritten.
    if (on_cuda()) {
        Internal::JITSharedRuntime::get(nullptr, cuda().with_feature(Target::JIT));
        Internal::JITSharedRuntime::reuse_device_allocations(false);
    }
}

void OnCuda::SetUp() {
    if (!on_cuda()) {
        GTEST_SKIP() << "this is for CUDA; run it under test/on_cuda.sh";
    }
    OnGpu::SetUp();
}

Options with_slots(int slots) {
    Options options;
    options.max_slots = slots;
    return options;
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

Internal::Stmt lowered(const Func &output, const Target &target, const Options &options) {
    lowering::Snapshot snapshot;
    // The original's passes are left as they were.
    Pipeline pipeline(output);
    pipeline.add_custom_lowering_pass(&snapshot, nullptr);
    enable(pipeline, options);
    pipeline.compile_to_module(pipeline.infer_arguments(), "pipeline", target);
    return snapshot.pipeline;
}

std::string compiled_ptx(Func &output, const Target &target) {
    const Buffer<> code =
        output.compile_to_module(output.infer_arguments(), "pipeline", target).get_device_code_buffer();
    return code.defined() ? static_cast<const char *>(code.data()) : "";
}

std::vector<const Internal::For *> kernels_of(const Internal::Stmt &root) {
    std::vector<const Internal::For *> kernels;
    lowering::for_each_node<Internal::For>(root, [&](const Internal::For *op) {
        if (Internal::ends_with(op->name, Internal::gpu_block_name(0))) {
            kernels.push_back(op);
        }
    });
    return kernels;
}

}  // namespace spillway::test
