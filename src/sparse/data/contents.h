#ifndef SPILLWAY_SPARSE_DATA_CONTENTS_H
#define SPILLWAY_SPARSE_DATA_CONTENTS_H

/** \file
 * What is behind a Matrix and a Tensor.
 */

#include "sparse/data/storage.h"

namespace spillway::sparse {

/** Unique in the process, and never 0. */
uint64_t new_version();

struct Matrix::Contents {
    /** Owns the values. */
    Contents(const Pattern &places, std::vector<float> own)
        : pattern(places), values(std::move(own)),
          storage(shape_over(pattern, values.data()), Storage::Owner::Library) {}

    template<typename... ForStorage>
    Contents(const Pattern &places, const float *host, ForStorage &&...view)
        : pattern(places), storage(shape_over(pattern, host), view...) {}

    /** As a tensor of one feature. */
    static Argument shape_over(const Pattern &pattern, const float *host) {
        Argument shape = dense(halide_type_of<float>(), {pattern.nonzeros(), 1});
        shape.buffer.host = reinterpret_cast<uint8_t *>(const_cast<float *>(host));
        return shape;
    }

    Pattern pattern;
    std::vector<float> values;  // of a view, the copy that was last asked for
    ForkSafeMutex copying;
    Storage storage;
    /** Changes whenever the values do, so that a packed copy can tell when it is stale. */
    std::atomic<uint64_t> version = new_version();
};

struct Tensor::Contents {
    template<typename... ForStorage>
    explicit Contents(Type its_type, ForStorage &&...arguments) : type(its_type), storage(arguments...) {}

    Type type;
    Storage storage;  // (sample, feature)
};

struct Internals {
    static Matrix::Contents &of(const Matrix &matrix) {
        if (!matrix.contents) {
            throw Error("the matrix has been moved from");
        }
        return *matrix.contents;
    }

    static Tensor::Contents &of(const Tensor &tensor) {
        return *tensor.contents;
    }

    template<typename... ForStorage>
    static Tensor make_tensor(Type type, ForStorage &&...arguments) {
        return Tensor(std::make_shared<Tensor::Contents>(type, arguments...));
    }
};

template<typename Values>
Storage &storage_of(const Values &values) {
    return Internals::of(values).storage;
}

/** Describes a tensor's memory. Throws unless the sizes and strides are valid for one. */
Argument checked_shape(Type type, int batch, int features, int64_t sample_stride, int64_t feature_stride);

/** Throws unless a view of that shape can start at the address. */
void check_address(const Argument &shape, uint64_t address);

}  // namespace spillway::sparse

#endif
