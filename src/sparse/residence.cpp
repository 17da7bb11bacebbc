#include "sparse/residence.h"

namespace spillway::sparse {
namespace {

halide_buffer_t *to_write(RawBuffer &buffer, BackEnd back_end, Write write) {
    const bool on_cpu = device_interface(back_end) == nullptr;
    halide_buffer_t *raw = to_read(buffer, back_end);
    if (on_cpu || write == Write::Replace) {
        buffer.set_host_dirty(on_cpu);
    }
    return raw;
}

}  // namespace

halide_buffer_t *to_read(RawBuffer &buffer, BackEnd back_end) {
    const halide_device_interface_t *wanted = device_interface(back_end);
    const halide_device_interface_t *holder = buffer.raw_buffer()->device_interface;
    if (holder != nullptr && holder != wanted) {
        bring_to_host(buffer);
        if (wanted != nullptr) {
            check_result(buffer.device_free());
            buffer.set_host_dirty();
        }
    }
    return buffer.raw_buffer();
}

halide_buffer_t *to_read(const Tensor &tensor, BackEnd back_end) {
    auto &contents = Access::of(tensor);
    if (contents.is_view && device_interface(back_end) != nullptr) {
        contents.buffer.set_host_dirty();
    }
    return to_read(contents.buffer, back_end);
}

halide_buffer_t *to_write(Matrix &matrix, BackEnd back_end, Write write) {
    Access::of(matrix).mark_changed();
    return to_write(Access::of(matrix).buffer, back_end, write);
}

halide_buffer_t *to_write(Tensor &tensor, BackEnd back_end, Write write) {
    to_read(tensor, back_end);
    return to_write(Access::of(tensor).buffer, back_end, write);
}

void finish_writing(Tensor &tensor) {
    if (Access::of(tensor).is_view) {
        bring_to_host(Access::of(tensor).buffer);
    }
}

Reshaped::Reshaped(halide_buffer_t *buffer, std::initializer_list<int> extents) : base(buffer), view(*buffer) {
    view.dim = shape.data();
    view.dimensions = 0;
    int stride = 1;
    for (const int extent : extents) {
        view.dim[view.dimensions++] = halide_dimension_t(0, extent, stride);
        stride *= extent;
    }
}

Reshaped::~Reshaped() {
    base->device = view.device;
    base->device_interface = view.device_interface;
    base->flags = view.flags;
}

}  // namespace spillway::sparse
