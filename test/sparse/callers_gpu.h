#ifndef SPILLWAY_TEST_CALLERS_GPU_H
#define SPILLWAY_TEST_CALLERS_GPU_H

#include <memory>
#include <vector>

#include <spillway/sparse/context.h>

namespace spillway::sparse::test {

/** A GPU as a framework has it: CUDA's primary context, or an OpenCL context of its own. It frees nothing. */
class CallersGpu {
public:
    virtual ~CallersGpu() = default;

    /** That no other stream waits for. */
    virtual void *new_stream() = 0;
    virtual DeviceMemory allocate(uint64_t bytes) = 0;
    /** These have ended when they return. */
    // @{
    virtual void write(DeviceMemory memory, const std::vector<float> &values) = 0;
    virtual float read(DeviceMemory memory) = 0;
    // @}
};

std::unique_ptr<CallersGpu> open_callers_gpu(Device device);

}  // namespace spillway::sparse::test

#endif
