#include "support/gpu_test.h"

#include <cstdlib>
#include <utility>

#include "support/cuda_spy.h"
#include "support/opencl_spy.h"

namespace spillway::test {

GpuApi tested_api() {
    const char *name = std::getenv("SPILLWAY_TEST_GPU");
    return name != nullptr && std::string(name) == "cuda" ? GpuApi::Cuda : GpuApi::OpenCL;
}

std::string device_name(GpuApi api) {
    if (api == GpuApi::Cuda) {
        return cuda_device_name();
    }
    return test::has_opencl_device() ? test::opencl_driver_name() : "";
}

Interpreter *interpreter() {
    auto *const control = CUDA_CALL(spillway_cuda_interpreter);
    return control != nullptr ? control() : nullptr;
}

std::string take_faults() {
    std::string lines;
    if (interpreter() != nullptr) {
        for (const std::string &fault : std::exchange(interpreter()->faults, {})) {
            lines += fault + "\n";
        }
    }
    return lines;
}

void require_device(GpuApi api) {
    if (device_name(api).empty()) {
        const char *remedy = api == GpuApi::Cuda ? "there is no CUDA device; run this under test/on_cuda.sh"
                                                 : "there is no OpenCL device; install pocl-opencl-icd";
        ASSERT_EQ(std::getenv("CI"), nullptr) << remedy;
        GTEST_SKIP() << remedy;
    }
}

void GpuTest::SetUp() {
    require_device(tested_api());
    release_pools();
    watch_gpu();
}

void GpuTest::TearDown() {
    release_pools();
    watch_gpu();
    EXPECT_EQ(take_faults(), "");
}

}  // namespace spillway::test
