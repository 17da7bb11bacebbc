#ifndef SPILLWAY_SPARSE_MATRIX_H
#define SPILLWAY_SPARSE_MATRIX_H

#include <functional>
#include <memory>
#include <vector>

#include <spillway/sparse/context.h>
#include <spillway/sparse/pattern.h>

#pragma GCC visibility push(default)
namespace spillway::sparse {

/** A float32 value for each entry of a pattern: weights, their gradient, or an optimizer's state.
 * Copies are independent, but for those of a view, which are the same view. The values stay on the device that
 * last wrote them until the host asks. */
class Matrix {
public:
    /** All zeros. */
    explicit Matrix(const Pattern &pattern);
    Matrix(const Pattern &pattern, std::vector<float> values);

    /** Wraps your array, which has a value for each entry and must outlive the view. A view of const memory can only be
     * read. */
    // @{
    static Matrix view(const Pattern &pattern, float *values);
    static Matrix view(const Pattern &pattern, const float *values);
    static Matrix device_view(const Pattern &pattern, DeviceMemory values);
    // @}

    Matrix(const Matrix &other);
    Matrix(Matrix &&other) noexcept;
    Matrix &operator=(Matrix other) noexcept;
    ~Matrix();

    Pattern pattern() const;

    /** The values, in the pattern's order. Call it again after anything writes to the matrix. For a view, it returns a
     * copy. */
    const std::vector<float> &values() const;

    /** Lets `change` write the values. The pointer must not outlive the call. */
    void edit(const std::function<void(float *values)> &change);

    /** Says that you have changed a view's array. Until then, a layer may go on using its old values. A device view
     * needs no refresh, since every pass packs it again. */
    void refresh();

private:
    friend struct Internals;
    struct Contents;
    explicit Matrix(std::shared_ptr<Contents> shared);
    std::shared_ptr<Contents> contents;
};

}  // namespace spillway::sparse
#pragma GCC visibility pop

#endif
