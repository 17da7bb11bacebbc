#include "sparse/callers_gpu.h"

#include <spillway/sparse/layer.h>

#include "support/gpu_test.h"

namespace spillway::sparse::test {
namespace {

class CallersCuda : public CallersGpu {
public:
    CallersCuda() {
        EXPECT_EQ(CUDA_CALL(cuDevicePrimaryCtxRetain)(&context, 0), 0);
        EXPECT_EQ(CUDA_CALL(cuCtxPushCurrent_v2)(context), 0);
    }

    ~CallersCuda() override {
        CUDA_CALL(cuCtxPopCurrent_v2)(&context);
    }

    void *new_stream() override {
        void *stream = nullptr;
        EXPECT_EQ(CUDA_CALL(cuStreamCreate)(&stream, spillway::test::cu::non_blocking), 0);
        return stream;
    }

    DeviceMemory allocate(uint64_t bytes) override {
        DeviceMemory memory{Device::Cuda};
        EXPECT_EQ(CUDA_CALL(cuMemAlloc_v2)(&memory.handle, bytes), 0);
        return memory;
    }

    void write(DeviceMemory memory, const std::vector<float> &values) override {
        EXPECT_EQ(CUDA_CALL(cuMemcpyHtoD_v2)(memory.handle, values.data(), values.size() * sizeof(float)), 0);
        CUDA_CALL(cuStreamSynchronize)(nullptr);
    }

    float read(DeviceMemory memory) override {
        float value = 0;
        EXPECT_EQ(CUDA_CALL(cuMemcpyDtoH_v2)(&value, memory.handle, sizeof(value)), 0);
        return value;
    }

private:
    void *context = nullptr;
};

template<typename Result, typename... Args>
Result call_opencl(const char *name, Args... args) {
    return reinterpret_cast<Result (*)(Args...)>(dlsym(RTLD_DEFAULT, name))(args...);
}

class CallersOpenCl : public CallersGpu {
public:
    CallersOpenCl() {
        constexpr uint64_t any_device = 0xFFFFFFFF;
        void *platform = nullptr;
        EXPECT_EQ(call_opencl<int>("clGetPlatformIDs", 1U, &platform, nullptr), 0);
        EXPECT_EQ(call_opencl<int>("clGetDeviceIDs", platform, any_device, 1U, &device, nullptr), 0);
        // One for all of the tests, since each would compile the kernels again.
        static void *const shared =
            call_opencl<void *>("clCreateContext", nullptr, 1U, &device, nullptr, nullptr, nullptr);
        context = shared;
        queue = CallersOpenCl::new_stream();
    }

    void *new_stream() override {
        return call_opencl<void *>("clCreateCommandQueue", context, device, uint64_t{0}, nullptr);
    }

    DeviceMemory allocate(uint64_t bytes) override {
        constexpr uint64_t read_write = 1;
        return {Device::OpenCL, call_opencl<uint64_t>("clCreateBuffer", context, read_write, bytes, nullptr, nullptr)};
    }

    void write(DeviceMemory memory, const std::vector<float> &values) override {
        EXPECT_EQ(call_opencl<int>("clEnqueueWriteBuffer", queue, memory.handle, 1U, size_t{0},
                                   values.size() * sizeof(float), values.data(), 0U, nullptr, nullptr),
                  0);
    }

    float read(DeviceMemory memory) override {
        float value = 0;
        EXPECT_EQ(call_opencl<int>("clEnqueueReadBuffer", queue, memory.handle, 1U, size_t{0}, sizeof(value), &value,
                                   0U, nullptr, nullptr),
                  0);
        return value;
    }

private:
    void *device = nullptr;
    void *context = nullptr;
    void *queue = nullptr;
};

}  // namespace

std::unique_ptr<CallersGpu> open_callers_gpu(Device device) {
    Layer(from_dense({}), {device, Type::Float32, {}}).wait();  // which loads the driver
    if (device == Device::Cuda) {
        return std::make_unique<CallersCuda>();
    }
    return std::make_unique<CallersOpenCl>();
}

}  // namespace spillway::sparse::test
