#ifndef SPILLWAY_TEST_OPENCL_TEST_H
#define SPILLWAY_TEST_OPENCL_TEST_H

#include <cstdlib>

#include <gtest/gtest.h>

#include <spillway/runtime.h>

#include "workloads/opencl_spy.h"

namespace spillway::test {

using workloads::opencl_log;
using workloads::watch_opencl;

/** Starts with no cached pool and an empty log. Without a device it is skipped, or in CI, fails. */
class OpenClTest : public testing::Test {
protected:
    void SetUp() override {
        if (!workloads::has_opencl_device()) {
            ASSERT_EQ(std::getenv("CI"), nullptr) << "CI needs an OpenCL device";
            GTEST_SKIP() << "there is no OpenCL device; install pocl-opencl-icd";
        }
        release_pools();
        watch_opencl();
    }

    void TearDown() override {
        release_pools();
        watch_opencl();
    }
};

}  // namespace spillway::test

#endif
