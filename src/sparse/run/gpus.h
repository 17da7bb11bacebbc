#ifndef SPILLWAY_SPARSE_RUN_GPUS_H
#define SPILLWAY_SPARSE_RUN_GPUS_H

/** \file
 * The GPU APIs. Building needs neither's headers, and running needs only the driver that is used. What fails
 * throws Error.
 */

#include <string>

#include "sparse/data/queue.h"

namespace spillway::sparse {

/** Each loads its driver, and sees that it has a device. */
// @{
void start_cuda();
void start_opencl();
// @}

struct CudaDevice {
    int capability;  // its major number
    int multiprocessors;
    /** For each of two blocks on one of them. */
    int large_shared_bytes;
};

/** The least of each over the devices, since a call may name any. */
CudaDevice least_cuda_device();

/** A word of the host's memory that kernels can write, so that the host learns of something without waiting. Many may
 * be given the same one. */
struct HostWord {
    const volatile int32_t *on_host;
    uint64_t on_device;
};
HostWord host_word(const Gpu &cuda, int32_t number);

/** As a Context gives them. */
// @{
Queue cuda_queue(int device, void *stream);
Queue cuda_queue(const Gpu &cuda, void *stream);
Queue opencl_queue(void *queue);
// @}

/** The GPU that has this memory, which must hold `bytes`. */
// @{
const Gpu &cuda_home_of(uint64_t pointer, int64_t bytes);
const Gpu &opencl_home_of(uint64_t memory, int64_t bytes);
// @}

/** What the two share, which goes through Halide's runtime. */
class HalideGpu : public Gpu {
public:
    HalideGpu(const halide_device_interface_t *api, void *its_context) : interface(api), handle(its_context) {}

    void *context() const override;
    void upload(halide_buffer_t &buffer, const Queue &queue) const override;
    void download(halide_buffer_t &buffer, const Queue &queue) const override;
    void wait(const Queue &queue) const override;

protected:
    const halide_device_interface_t *interface;

private:
    void *handle;
};

/** Halide's runtime aborts where the library is missing. It looks in the program first, as this does. */
void load_driver(const std::string &api, const char *symbol, const char *library);

}  // namespace spillway::sparse

#endif
