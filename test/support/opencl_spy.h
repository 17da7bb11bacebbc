#ifndef SPILLWAY_TEST_OPENCL_SPY_H
#define SPILLWAY_TEST_OPENCL_SPY_H

/** \file
 * Fills in the GpuLog at the OpenCL API.
 */

#include <string>

#include "support/gpu_log.h"

namespace spillway::test {

/** Whether there is an OpenCL device to run on. */
bool has_opencl_device();

/** The first platform's version string, which names the driver. */
std::string opencl_driver_name();

}  // namespace spillway::test

#endif
