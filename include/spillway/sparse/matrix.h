#ifndef SPILLWAY_SPARSE_MATRIX_H
#define SPILLWAY_SPARSE_MATRIX_H

#include <functional>
#include <memory>
#include <vector>

#include <spillway/sparse/pattern.h>

namespace spillway::sparse {

/** A float32 value for each entry of a pattern: weights, their gradient, or an optimizer's state.
 * Copies are independent. The values stay on the device that last wrote them until the host asks. */
class Matrix {
public:
    /** All zeros. */
    explicit Matrix(const Pattern &pattern);
    Matrix(const Pattern &pattern, std::vector<float> values);

    Matrix(const Matrix &other);
    Matrix(Matrix &&other) noexcept;
    Matrix &operator=(Matrix other) noexcept;
    ~Matrix();

    Pattern pattern() const;

    /** In the pattern's order. Call it again after anything writes to the matrix. */
    const std::vector<float> &values() const;

    /** Lets `change` write the values. The pointer must not outlive the call. */
    void edit(const std::function<void(float *values)> &change);

private:
    friend struct Access;
    struct Contents;
    std::unique_ptr<Contents> contents;
};

}  // namespace spillway::sparse

#endif
