#ifndef SPILLWAY_APPS_BUNDLE_NVIDIA_DEVICE_H
#define SPILLWAY_APPS_BUNDLE_NVIDIA_DEVICE_H

/** \file
 * What NVIDIA's two peers share: arrays on the GPU, and a contender made of a launch. Copies share their memory.
 */

#include <library_types.h>

#include "bench/peers/peer.h"

namespace spillway::bench::nvidia {

constexpr float one = 1;
constexpr float zero = 0;

template<typename Status>
void require(Status status, const char *what) {
    if (status != Status{}) {
        throw std::runtime_error(what + (" failed with status " + std::to_string(static_cast<int>(status))));
    }
}

using Memory = std::shared_ptr<void>;

/** Full of zeros. */
Memory allocate(size_t bytes);
Memory upload(const std::vector<int32_t> &indices);

struct DeviceValues {
    DeviceValues(size_t zeros, sparse::Type stored);
    DeviceValues(const std::vector<float> &values, sparse::Type stored);

    cudaDataType data_type() const;
    std::vector<float> download() const;

    size_t count;
    sparse::Type type;
    Memory memory;
};

struct DenseMatrix {
    /** As samples by features. */
    static DenseMatrix of(const Array &array, sparse::Type type);
    static DenseMatrix of_zeros(int rows, int columns, bool is_row_major, sparse::Type type);

    DenseMatrix transposed() const {
        return {values, columns, rows, !is_row_major};
    }
    int stride() const {
        return is_row_major ? columns : rows;
    }
    /** Row-major, whatever its order. */
    std::vector<float> download() const;

    DeviceValues values;
    int rows;
    int columns;
    bool is_row_major;
};

/** Gives `way` its run, and adds it unless the first `launch` returns false. Its packing is the time of `prepare` and
 * of that launch. */
void add_way(std::vector<Contender> &ways, Contender way, const std::function<bool()> &launch,
             const std::function<void()> &prepare = {});

std::string device_name();

}  // namespace spillway::bench::nvidia

#endif
