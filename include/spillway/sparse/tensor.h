#ifndef SPILLWAY_SPARSE_TENSOR_H
#define SPILLWAY_SPARSE_TENSOR_H

#include <cstdint>
#include <memory>
#include <vector>

#include <spillway/sparse/context.h>
#include <spillway/sparse/pattern.h>

#pragma GCC visibility push(default)
namespace spillway::sparse {

/** How values are stored. Sums are always float32. */
enum class Type { Float32, Float16, BFloat16 };

enum class Layout {
    BatchMajor,    // a sample's features are adjacent, as in NumPy and PyTorch
    FeatureMajor,  // a feature's samples are adjacent
};

/** Activations or their gradients, of shape [batch, features]. Copies share their values. */
class Tensor {
public:
    /** All zeros. The values stay on the device that last wrote them until the host asks. */
    Tensor(int batch, int features, Type type = Type::Float32, Layout layout = Layout::BatchMajor);

    /** Wraps your memory, which must outlive the view. Strides count elements, and can't be negative. A GPU copies a
     * view in or out at each pass. A view of const memory can only be an input. */
    // @{
    static Tensor view(void *data, Type type, int batch, int features, int64_t sample_stride, int64_t feature_stride);
    static Tensor view(const void *data, Type type, int batch, int features, int64_t sample_stride,
                       int64_t feature_stride);
    // @}

    /** Wraps your memory on a GPU, which passes use with no copy. Ordering its uses on different streams is up to
     * you. */
    static Tensor device_view(DeviceMemory memory, Type type, int batch, int features, int64_t sample_stride,
                              int64_t feature_stride);

    int batch() const;
    int features() const;
    Type type() const;

    /** A batch-major copy, whatever the layout. */
    std::vector<float> values() const;

    /** Takes batch-major values, and rounds them to the type. */
    void assign(const std::vector<float> &values);

    // Declared so that a moved-from tensor stays whole.
    Tensor(const Tensor &) = default;
    Tensor &operator=(const Tensor &) = default;

private:
    friend struct Internals;
    struct Contents;
    explicit Tensor(std::shared_ptr<Contents> shared);
    std::shared_ptr<Contents> contents;
};

}  // namespace spillway::sparse
#pragma GCC visibility pop

#endif
