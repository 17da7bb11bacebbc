#ifndef SPILLWAY_SPARSE_RESIDENCE_H
#define SPILLWAY_SPARSE_RESIDENCE_H

/** \file
 * Gets buffers ready for a kernel. A GPU's kernels copy in what the host has changed, but a CPU's
 * neither fetch from a device nor say what they wrote.
 */

#include "sparse/kernels.h"

namespace spillway::sparse {

halide_buffer_t *to_read(RawBuffer &buffer, BackEnd back_end);
halide_buffer_t *to_read(const Tensor &tensor, BackEnd back_end);

/** For a kernel that writes every element. With Write::Add, it reads them first. */
// @{
halide_buffer_t *to_write(Matrix &matrix, BackEnd back_end, Write write);
halide_buffer_t *to_write(Tensor &tensor, BackEnd back_end, Write write);
// @}

/** A view's memory is the caller's, who can't be expected to ask for it. */
void finish_writing(Tensor &tensor);

/** A dense buffer under another shape, for the length of a call. */
class Reshaped {
public:
    Reshaped(halide_buffer_t *buffer, std::initializer_list<int> extents);
    Reshaped(const Reshaped &) = delete;
    Reshaped &operator=(const Reshaped &) = delete;
    ~Reshaped();

    halide_buffer_t *get() {
        return &view;
    }

private:
    halide_buffer_t *base;
    halide_buffer_t view;
    std::array<halide_dimension_t, 3> shape;
};

}  // namespace spillway::sparse

#endif
