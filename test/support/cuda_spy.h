#ifndef SPILLWAY_TEST_CUDA_SPY_H
#define SPILLWAY_TEST_CUDA_SPY_H

/** \file
 * Fills in the GpuLog at CUDA's driver API, for a real device as for the interpreter.
 */

#include <string>

namespace spillway::test {

/** Empty if there is none. Loading the driver is left to Spillway, so that every test checks that it does. */
std::string cuda_device_name();

}  // namespace spillway::test

#endif
