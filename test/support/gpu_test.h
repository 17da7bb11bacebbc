#ifndef SPILLWAY_TEST_GPU_TEST_H
#define SPILLWAY_TEST_GPU_TEST_H

/** \file
 * The GPU API that a test runs on. test/on_cuda.sh chooses CUDA, and provides a device.
 */

#include <dlfcn.h>

#include <gtest/gtest.h>

#include <spillway/runtime.h>

#include "cuda/device/api.h"
#include "cuda/device/control.h"
#include "support/gpu_log.h"

/** The driver's function of this name, or the spy's in its place. */
#define CUDA_CALL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_DEFAULT, #name))

namespace spillway::test {

/** Of the buffer from which so many slots claim their blocks. */
constexpr int64_t counter_bytes(int64_t slots) {
    return 4 + 8 * slots;
}

enum class GpuApi { OpenCL, Cuda };

/** From SPILLWAY_TEST_GPU, which is opencl unless it is cuda. */
GpuApi tested_api();

inline bool on_cuda() {
    return tested_api() == GpuApi::Cuda;
}

/** Of OpenCL's driver, or CUDA's device. Empty if there is none. */
std::string device_name(GpuApi api = tested_api());

/** Null unless CUDA's driver is the interpreter. */
Interpreter *interpreter();

/** The faults that the interpreter has found since the last call, a line each. */
std::string take_faults();

/** For SetUp. Without a device the test is skipped, or in CI, fails. */
void require_device(GpuApi api);

/** Starts with no cached pool and an empty log, and must leave no fault. */
class GpuTest : public testing::Test {
protected:
    void SetUp() override;
    void TearDown() override;
};

}  // namespace spillway::test

#endif
