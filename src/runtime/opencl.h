#ifndef SPILLWAY_RUNTIME_OPENCL_H
#define SPILLWAY_RUNTIME_OPENCL_H

#include "runtime/driver.h"

namespace spillway::runtime {

/** Positions in opencl_symbols. */
enum ClSymbol : size_t {
    GetCommandQueueInfo,
    GetDeviceInfo,
    CreateBuffer,
    ReleaseMemObject,
    EnqueueReadBuffer,
    Finish
};

template<typename T>
bool get_info(const DeviceQueue &device, ClSymbol getter, void *object, uint32_t name, T &value) {
    using Getter = int32_t(void *, uint32_t, size_t, void *, size_t *);
    return device.symbol<Getter>(getter)(object, name, sizeof(T), &value, nullptr) == 0;
}

/** The cl_device_id behind the queue; null if the driver won't say. */
inline void *device_id(const DeviceQueue &device) {
    constexpr uint32_t cl_queue_device = 0x1091;
    void *id = nullptr;
    return get_info(device, GetCommandQueueInfo, device.queue, cl_queue_device, id) ? id : nullptr;
}

}  // namespace spillway::runtime

#endif
