#ifndef SPILLWAY_APPS_OPENCL_SPY_H
#define SPILLWAY_APPS_OPENCL_SPY_H

/** \file
 * Fills in the GpuLog at the OpenCL API.
 */

#include <string>

#include "workloads/gpu_log.h"

namespace spillway::workloads {

/** Whether there is an OpenCL device to run on. */
bool has_opencl_device();

/** The first platform's version string, which names the driver. */
std::string opencl_driver_name();

}  // namespace spillway::workloads

#endif
