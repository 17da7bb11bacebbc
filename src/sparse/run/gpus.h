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

/** Gives the driver the memory that Halide's runtime has kept for reuse. */
void release_idle_cuda_memory() noexcept;

/** As a Context gives them. */
// @{
Queue cuda_queue(int device, void *stream);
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
    void allocate(halide_buffer_t &buffer) const override;
    void free(halide_buffer_t &buffer) const noexcept override;
    void wrap(halide_buffer_t &buffer, uint64_t memory) const override;
    void unwrap(halide_buffer_t &buffer) const noexcept override;
    void upload(halide_buffer_t &buffer, const Queue &queue) const override;
    void download(halide_buffer_t &buffer, const Queue &queue) const override;
    void wait(const Queue &queue) const override;

private:
    const halide_device_interface_t *interface;
    void *handle;
};

/** Halide's runtime aborts where the library is missing. It looks in the program first, as this does. */
void load_driver(const std::string &api, const char *symbol, const char *library);

/** A function of a driver that has been loaded. */
void *driver_function(const char *name);

/** Looks its function up once. */
#define SPILLWAY_DRIVER(name, Result, ...)                                                                             \
    ([](auto... arguments) {                                                                                           \
        static const auto function = reinterpret_cast<Result (*)(decltype(arguments)...)>(driver_function(#name));     \
        return function(arguments...);                                                                                 \
    }(__VA_ARGS__))

}  // namespace spillway::sparse

#endif
