#include "sparse/frozen/form.h"

#include "sparse/run/non_finite.h"

namespace spillway::sparse {

void FrozenForm::dense_rows(LayerCall &call, int first, Tensor &rows) const {
    call.refuse_replay("this layer's rows are unpacked by the host");
    const Matrix w = unpack();
    const Pattern pattern = w.pattern();
    const int32_t *offsets = pattern.offsets().data() + first;
    const float *values = w.values().data();
    const int columns = pattern.columns();
    std::vector<float> dense(static_cast<size_t>(rows.batch()) * static_cast<size_t>(columns));
    for (int64_t row = 0; row < rows.batch(); row++) {
        for (int32_t entry = offsets[row]; entry < offsets[row + 1]; entry++) {
            dense[static_cast<size_t>(row * columns + pattern.indices()[static_cast<size_t>(entry)])] = values[entry];
        }
    }
    rows.assign(dense);
}

void FrozenForm::mend(LayerCall &call, const Tensor &x, const Epilogue &epilogue, Tensor &y) const {
    call.refuse_replay("this layer's results are mended by the host");
    const std::vector<int> samples = call.is_query ? std::vector<int>() : find_non_finite_samples(x);
    if (samples.empty()) {
        return;
    }
    const Argument input = storage_of(x).to_read();
    const Argument output = storage_of(y).to_write({}, Write::Add);
    for (const int sample : samples) {
        Tensor result =
            Tensor::view(output.cropped(0, sample, 1).buffer.host, y.type(), 1, y.features(), 1, output.dim[1].stride);
        forward(
            call, Schedule::Automatic,
            Tensor::view(input.cropped(0, sample, 1).buffer.host, x.type(), 1, x.features(), 1, input.dim[1].stride),
            epilogue, result);
    }
    storage_of(y).written({});
}

}  // namespace spillway::sparse
