#include <spillway/sparse/layer.h>

#include <sstream>
#include <utility>

#include "sparse/run/layer_contents.h"
#include "sparse/run/operands.h"
#include "sparse/run/regrowth.h"

namespace spillway::sparse {

Layer::Layer(Matrix weights, const LayerOptions &options)
    : contents(std::make_unique<Contents>(std::move(weights), options)) {}

Layer::Layer(Layer &&other) noexcept = default;
Layer &Layer::operator=(Layer &&other) noexcept = default;
Layer::~Layer() = default;

Layer::Contents &Layer::self() const {
    if (!contents) {
        throw Error("the layer has been moved from");
    }
    return *contents;
}

int Layer::inputs() const {
    return self().inputs;
}

int Layer::outputs() const {
    return self().outputs;
}

Matrix &Layer::weights() {
    return self().weights;
}

const Matrix &Layer::weights() const {
    return self().weights;
}

PatternChange Layer::change_pattern(const Pattern &pattern) {
    PatternChange change(self().weights.pattern(), pattern);
    self().weights = change.carry(self().weights);
    self().passes();
    return change;
}

void Layer::forward(const Tensor &x, Tensor &y, const Epilogue &epilogue, const Context &context) const {
    LayerCall call(self().back_end, context);
    const auto passes = self().passes();
    check_forward(call, weights(), self().options.groups, x, y, epilogue, self().options.type);
    passes->multiply(call, Pass::Forward, self().forced(Pass::Forward), &weights(), x, epilogue, y);
}

void Layer::grad_a(const Tensor &dy, Tensor &dx, const Context &context) const {
    LayerCall call(self().back_end, context);
    const auto passes = self().passes();
    check_grad_a(call, weights(), self().options.groups, dy, dx, self().options.type);
    passes->multiply(call, Pass::GradA, self().forced(Pass::GradA), &weights(), dy, {}, dx);
}

void Layer::grad_w(const Tensor &x, const Tensor &dy, Matrix &dw, Write write, const Context &context) const {
    LayerCall call(self().back_end, context);
    const auto passes = self().passes();
    check_grad_w(call, weights().pattern(), self().options.groups, x, dy, dw, self().options.type);
    passes->grad_w(call, self().forced(Pass::GradW), x, dy, {}, dw, write);
}

void Layer::backward(const Tensor &x, const Tensor &dy, Tensor &dx, Matrix &dw, Write write,
                     const Context &context) const {
    LayerCall call(self().back_end, context);
    const auto passes = self().passes();
    check_grad_w(call, weights().pattern(), self().options.groups, x, dy, dw, self().options.type);
    check_grad_a(call, weights(), self().options.groups, dy, dx, dy.type());
    check_apart("X", storage_of(x), "dX", storage_of(dx));
    check_apart("dX", storage_of(dx), "dW", storage_of(dw));
    passes->backward(call, self().forced(Pass::GradA), self().forced(Pass::GradW), weights(), x, dy, dx, dw, write);
}

void Layer::dense_gradient(const Tensor &x, const Tensor &dy, const TileVisitor &visit, const Context &context) const {
    LayerCall call(self().back_end, context);
    check_activations(call, weights().pattern(), self().options.groups, x, dy, self().options.type);
    call.refuse_replay("the dense gradient is read by the host");
    visit_dense_gradient(call, x, dy, self().options, visit);
}

Coo Layer::largest_gradients(const Tensor &x, const Tensor &dy, int count, const Context &context) const {
    LargestEntries largest(weights().pattern(), count);
    dense_gradient(
        x, dy, [&](int row, int column, const Dense &tile) { largest.consider(row, column, tile); }, context);
    return largest.sorted();
}

void Layer::wait(const Context &context) const {
    LayerCall(self().back_end, context).wait();
}

Plan Layer::plan(Pass pass, int batch, Layout layout) const {
    return self().passes()->plan(pass, self().forced(pass), self().options.type, batch, layout);
}

bool Layer::dense_is_faster(Pass pass, int batch, Layout layout) const {
    return self().passes()->dense_is_faster(pass, self().options.type, batch, layout);
}

std::vector<Schedule> Layer::schedules(Pass pass) const {
    return self().passes()->schedules(pass, self().options.type);
}

void Layer::force(Pass pass, Schedule schedule) {
    const std::vector<Schedule> available = schedules(pass);
    if (schedule != Schedule::Automatic && std::find(available.begin(), available.end(), schedule) == available.end()) {
        std::ostringstream message;
        message << "this layer's " << pass << " has no schedule '" << schedule << "', only:";
        for (const Schedule other : available) {
            message << ' ' << other;
        }
        throw Error(message.str());
    }
    if (std::exchange(self().forced(pass), schedule) != schedule) {
        self().passes()->drop_copies(pass);
    }
}

int64_t Layer::packed_bytes() const {
    return self().passes()->packed_bytes();
}

}  // namespace spillway::sparse
