#include <spillway/sparse/frozen.h>

#include "sparse/data/checks.h"
#include "sparse/run/operands.h"
#include "sparse/run/passes.h"
#include "sparse/run/prebuilt.h"

namespace spillway::sparse {

struct FrozenLayer::Contents {
    Contents(const Matrix &weights, const LayerOptions &options)
        : inputs(weights.pattern().columns() * options.groups), outputs(weights.pattern().rows()), type(options.type),
          back_end(open_back_end(options.device)), passes(weights, options, back_end) {}

    int inputs;
    int outputs;
    Type type;
    BackEnd back_end;
    Passes passes;
};

FrozenLayer::FrozenLayer(const Matrix &weights, const LayerOptions &options) {
    check_options(weights.pattern(), options);
    contents = std::make_shared<Contents>(weights, options);
}

int FrozenLayer::inputs() const {
    return contents->inputs;
}

int FrozenLayer::outputs() const {
    return contents->outputs;
}

void FrozenLayer::forward(const Tensor &x, Tensor &y, const Epilogue &epilogue, const Context &context) const {
    Call call(contents->back_end, context);
    check_forward(call, x, inputs(), y, outputs(), epilogue, contents->type);
    contents->passes.multiply(call, Pass::Forward, Schedule::Automatic, nullptr, x, epilogue, y);
}

void FrozenLayer::wait(const Context &context) const {
    Call(contents->back_end, context).wait();
}

Plan FrozenLayer::plan(int batch, Layout layout) const {
    return contents->passes.plan(Pass::Forward, Schedule::Automatic, contents->type, batch, layout);
}

int64_t FrozenLayer::packed_bytes() const {
    return contents->passes.packed_bytes();
}

Matrix FrozenLayer::weights() const {
    return contents->passes.unpack();
}

}  // namespace spillway::sparse
