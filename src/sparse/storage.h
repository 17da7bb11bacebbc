#ifndef SPILLWAY_SPARSE_STORAGE_H
#define SPILLWAY_SPARSE_STORAGE_H

/** \file
 * What is behind a Matrix and a Tensor. Halide's buffers track which of the host and the device is
 * up to date.
 */

#include <HalideBuffer.h>

#include <spillway/sparse/matrix.h>
#include <spillway/sparse/tensor.h>

namespace spillway::sparse {

using RawBuffer = Halide::Runtime::Buffer<>;

/** 16-bit values travel as their bits, since not every back end has their types. */
inline halide_type_t storage_type(Type type) {
    return type == Type::Float32 ? halide_type_of<float>() : halide_type_of<uint16_t>();
}

/** Halide's own allocator would crash where this throws. */
inline void allocate_zeros(RawBuffer &buffer) {
    const auto zeros = [](size_t bytes) {
        void *memory = std::calloc(bytes, 1);
        return memory != nullptr ? memory : throw std::bad_alloc();
    };
    buffer.allocate(zeros, std::free);
    buffer.set_host_dirty();
}

inline RawBuffer allocate(halide_type_t type, int count) {
    RawBuffer buffer(type, nullptr, count);
    allocate_zeros(buffer);
    return buffer;
}

/** Waits for the device, if it has the newer values. */
inline void bring_to_host(RawBuffer &buffer) {
    if (buffer.copy_to_host() != 0) {
        throw Error("could not copy values back from the device");
    }
}

struct Matrix::Contents {
    Pattern pattern;
    std::vector<float> values;
    RawBuffer buffer;  // over `values`
    /** Unique in the process to these values, so that a packed copy can tell when it is stale. */
    uint64_t version = 0;

    void mark_changed();
};

struct Tensor::Contents {
    Type type;
    RawBuffer buffer;  // (sample, feature)
    bool is_view;
    bool is_writable;
};

struct Access {
    static Matrix::Contents &of(const Matrix &matrix) {
        if (!matrix.contents) {
            throw Error("the matrix has been moved from");
        }
        return *matrix.contents;
    }

    static Tensor::Contents &of(const Tensor &tensor) {
        return *tensor.contents;
    }
};

}  // namespace spillway::sparse

#endif
