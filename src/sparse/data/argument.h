#ifndef SPILLWAY_SPARSE_DATA_ARGUMENT_H
#define SPILLWAY_SPARSE_DATA_ARGUMENT_H

#include <array>
#include <memory>

#include <HalideRuntime.h>
#include <spillway/sparse/tensor.h>

namespace spillway::sparse {

/** 16-bit values travel as their bits, since not every back end has their types. */
inline halide_type_t storage_type(Type type) {
    return type == Type::Float32 ? halide_type_of<float>() : halide_type_of<uint16_t>();
}

/** A buffer as one kernel sees it. */
class Argument {
public:
    Argument(halide_type_t type, std::initializer_list<halide_dimension_t> dimensions);

    /** The same memory, as a dense array of this type and shape. */
    Argument as(halide_type_t type, std::initializer_list<int> extents) const;
    Argument as(std::initializer_list<int> extents) const {
        return as(buffer.type, extents);
    }

    /** The elements from `first` along a dimension. On a GPU, only CUDA's memory can be cropped. */
    Argument cropped(size_t dimension, int64_t first, int count) const;

    halide_buffer_t *get() {
        buffer.dim = dim.data();
        return &buffer;
    }

    /** From the first element to the end of the last; 0 if there are none. */
    int64_t span_bytes() const;

    halide_buffer_t buffer = {};
    std::array<halide_dimension_t, 3> dim;
    /** Keeps the memory alive. On a GPU, the use of it is taken to end with the work that is queued when this goes. */
    std::shared_ptr<void> use;
};

/** With no memory yet. */
Argument dense(halide_type_t type, std::initializer_list<int> extents);

/** Halide wants a host pointer for an output whose first stage is `undef`, though nothing follows it on a GPU. */
uint8_t *no_host_memory();

}  // namespace spillway::sparse

#endif
