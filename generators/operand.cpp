#include "operand.h"

namespace spillway::sparse::stages {

using Halide::Stage;

Strides strides_of(const Halide::OutputImageParam &buffer) {
    return {buffer.dim(0).stride() == 1, buffer.dim(1).stride() == 1};
}

Strides strides_of(Layout layout) {
    const auto constant = [](bool value) { return Halide::Internal::make_bool(value); };
    return {constant(layout == Layout::FeatureMajor), constant(layout == Layout::BatchMajor)};
}

void require_vectors(Halide::OutputImageParam buffer, const KernelShape &shape) {
    if (shape.loads != Loads::Singles) {
        const int along = shape.loads == Loads::Samples ? 0 : 1;
        buffer.dim(along).set_stride(1);
        buffer.dim(1 - along).set_stride(buffer.dim(1 - along).stride() / shape.lanes * shape.lanes);
    }
}

Expr pure_load(const Halide::ImageParam &buffer, const std::vector<Expr> &indices) {
    return Halide::Internal::Call::make(buffer.parameter(), indices);
}

Expr Operand::stored_at(const Expr &sample, const Expr &feature) const {
    return stored(unsafe_promise_clamped(sample, 0, batch - 1), unsafe_promise_clamped(feature, 0, features - 1));
}

Expr Operand::at(const Expr &sample, const Expr &feature) const {
    return values(unsafe_promise_clamped(sample, 0, batch - 1), unsafe_promise_clamped(feature, 0, features - 1));
}

Expr Operand::prefetch(const Expr &sample, const Expr &feature, const Expr &line) const {
    using Halide::Internal::Call;
    using Halide::Internal::Variable;
    const Expr stride = Variable::make(Halide::Int(32), buffer.name() + ".stride.1", buffer);
    const Expr offset = Halide::cast<int64_t>(feature) * stride + sample + Halide::cast<int64_t>(line) * line_floats;
    const Expr base = Variable::make(Halide::Handle(), buffer.name(), buffer);
    return Halide::cast<int32_t>(Call::make(buffer.type(), Call::prefetch, {base, offset, 1, 1}, Call::Intrinsic));
}

Expr Operand::within_batch(const Expr &first, const Expr &lane, bool wide) const {
    return wide ? min(first, batch / 4 * 4 - 4) + lane : min(first + lane, batch - 1);
}

bool schedule_where(Stage stage, const Expr &condition, const std::function<void(Stage)> &schedule) {
    const Expr known = Halide::Internal::simplify(condition);
    if (Halide::Internal::is_const_one(known)) {
        schedule(stage);
        return false;
    }
    if (!Halide::Internal::is_const_zero(known)) {
        schedule(stage.specialize(condition));
    }
    return true;
}

Expr lane_by_lane(const Expr &index, int count, const std::function<Expr(int)> &each) {
    std::vector<Expr> lanes(static_cast<size_t>(count));
    std::generate(lanes.begin(), lanes.end(), [&, lane = 0]() mutable { return each(lane++); });
    return mux(index, lanes);
}

Processor processor_of(const Halide::Target &target) {
    if (target.has_gpu_feature()) {
        return gpu_processor;
    }
    const int lanes = target.natural_vector_size<float>();
    return {false, lanes, lanes == 16 ? 32 : 16};
}

}  // namespace spillway::sparse::stages
