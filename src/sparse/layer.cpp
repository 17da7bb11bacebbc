#include <spillway/sparse/layer.h>

#include <sstream>
#include <utility>

#include "sparse/checks.h"
#include "sparse/passes.h"
#include "sparse/regrowth.h"
#include "sparse/residence.h"

namespace spillway::sparse {

struct Layer::Contents {
    Contents(Matrix matrix, const LayerOptions &chosen)
        : weights(std::move(matrix)), options(chosen), back_end(open_back_end(options.device)) {
        check_options(weights.pattern(), options);
        latest = std::make_unique<Passes>(weights.pattern(), options, back_end);
    }

    /** For the pattern that the weights have now. */
    Passes &passes() {
        if (latest->pattern != weights.pattern()) {
            check_same_shape(latest->pattern, weights.pattern());
            latest = std::make_unique<Passes>(weights.pattern(), options, back_end);
        }
        latest->pattern = weights.pattern();  // so that the next comparison is of pointers
        return *latest;
    }

    int inputs() const {
        return latest->pattern.columns() * options.groups;
    }

    int outputs() const {
        return latest->pattern.rows();
    }

    Schedule &forced(Pass pass) {
        return forced_schedules.at(static_cast<size_t>(pass));
    }

    void check_activations(const Tensor &x, const Tensor &dy) {
        check_input("X", x, x.batch(), inputs(), options.type, options.device);
        check_input("dY", dy, x.batch(), outputs(), options.type, options.device);
    }

    Matrix weights;
    LayerOptions options;
    BackEnd back_end;
    std::array<Schedule, 3> forced_schedules{};
    std::unique_ptr<Passes> latest;
};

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
    return self().inputs();
}

int Layer::outputs() const {
    return self().outputs();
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

void Layer::forward(const Tensor &x, Tensor &y, const Epilogue &epilogue) {
    const LayerOptions &options = self().options;
    check_input("X", x, x.batch(), inputs(), options.type, options.device);
    check_output("Y", y, x.batch(), outputs(), options.type, options.device);
    check_apart("X", x, "Y", y);
    if (epilogue.bias) {
        check_input("the bias", *epilogue.bias, 1, outputs(), Type::Float32, options.device);
        check_adjacent("the bias", *epilogue.bias);
        check_apart("the bias", *epilogue.bias, "Y", y);
    }
    self().passes().multiply(Pass::Forward, self().forced(Pass::Forward), self().weights, x, epilogue, y);
}

void Layer::grad_a(const Tensor &dy, Tensor &dx) {
    const LayerOptions &options = self().options;
    check_input("dY", dy, dy.batch(), outputs(), options.type, options.device);
    check_output("dX", dx, dy.batch(), inputs(), options.type, options.device);
    check_apart("dY", dy, "dX", dx);
    self().passes().multiply(Pass::GradA, self().forced(Pass::GradA), self().weights, dy, {}, dx);
}

void Layer::grad_w(const Tensor &x, const Tensor &dy, Matrix &dw, Write write) {
    self().check_activations(x, dy);
    check_pattern("dW", dw, self().weights.pattern());
    self().passes().grad_w(self().forced(Pass::GradW), x, dy, {}, dw, write);
}

void Layer::grad_relu(const Tensor &y, const Tensor &dy, Tensor &dz) {
    const LayerOptions &options = self().options;
    check_input("Y", y, y.batch(), outputs(), options.type, options.device);
    check_input("dY", dy, y.batch(), outputs(), options.type, options.device);
    check_output("dZ", dz, y.batch(), outputs(), options.type, options.device);
    check_same_or_apart("Y", y, "dZ", dz);
    check_same_or_apart("dY", dy, "dZ", dz);
    if (y.batch() > 0 && outputs() > 0) {
        const BackEnd back_end = self().back_end;
        const bool y_is_dz = has_same_memory(y, dz);
        const bool dy_is_dz = has_same_memory(dy, dz);
        run_kernel(find_kernel(Kind::GradRelu, back_end, options.type), to_read(y, back_end), to_read(dy, back_end),
                   y_is_dz, dy_is_dz, to_write(dz, back_end, y_is_dz || dy_is_dz ? Write::Add : Write::Replace));
        finish_writing(dz);
    }
}

void Layer::grad_bias(const Tensor &dy, Tensor &dbias, Write write) {
    const LayerOptions &options = self().options;
    check_input("dY", dy, dy.batch(), outputs(), options.type, options.device);
    check_output("the bias's gradient", dbias, 1, outputs(), Type::Float32, options.device);
    check_adjacent("the bias's gradient", dbias);
    check_apart("dY", dy, "the bias's gradient", dbias);
    if (dy.batch() > 0 && outputs() > 0) {
        const BackEnd back_end = self().back_end;
        run_kernel(find_kernel(Kind::GradBias, back_end, options.type), to_read(dy, back_end), write == Write::Add,
                   Reshaped(to_write(dbias, back_end, write), {outputs()}).get());
        finish_writing(dbias);
    } else if (write == Write::Replace) {
        dbias.assign(std::vector<float>(static_cast<size_t>(outputs())));
    }
}

void Layer::combine(Matrix &target, float keep, const Matrix &source, float scale) {
    check_pattern("the target", target, self().weights.pattern());
    check_pattern("the source", source, self().weights.pattern());
    const int count = target.pattern().nonzeros();
    if (count > 0) {
        const BackEnd back_end = self().back_end;
        Reshaped to(to_write(target, back_end, Write::Add), {count, 1});
        std::optional<Reshaped> from;
        if (&source != &target) {
            from.emplace(to_read(Access::of(source).buffer, back_end), std::initializer_list<int>{count, 1});
        }
        run_kernel(find_kernel(Kind::Combine, back_end, Type::Float32), keep, from ? from->get() : to.get(), scale,
                   !from, to.get());
    }
}

void Layer::combine(Tensor &target, float keep, const Tensor &source, float scale) {
    const Device device = self().options.device;
    check_output("the target", target, target.batch(), target.features(), Type::Float32, device);
    check_input("the source", source, target.batch(), target.features(), Type::Float32, device);
    check_same_or_apart("the source", source, "the target", target);
    if (target.batch() > 0 && target.features() > 0) {
        const BackEnd back_end = self().back_end;
        run_kernel(find_kernel(Kind::Combine, back_end, Type::Float32), keep, to_read(source, back_end), scale,
                   has_same_memory(source, target), to_write(target, back_end, Write::Add));
        finish_writing(target);
    }
}

void Layer::dense_gradient(const Tensor &x, const Tensor &dy, const TileVisitor &visit) {
    self().check_activations(x, dy);
    visit_dense_gradient(x, dy, self().options, self().back_end, visit);
}

Coo Layer::largest_gradients(const Tensor &x, const Tensor &dy, int count) {
    LargestEntries largest(self().weights.pattern(), count);
    dense_gradient(x, dy, [&](int row, int column, const Dense &tile) { largest.consider(row, column, tile); });
    return largest.sorted();
}

void Layer::wait() {
    wait_for_device(self().back_end);
}

Plan Layer::plan(Pass pass, int batch, Layout layout) {
    if (batch < 0) {
        throw Error("the batch can't be " + std::to_string(batch));
    }
    const bool samples_adjacent = layout == Layout::FeatureMajor || batch == 1;
    const Layout seen = samples_adjacent ? Layout::FeatureMajor : Layout::BatchMajor;
    const Request request{pass, batch, seen, seen, samples_adjacent && batch % 4 == 0, self().forced(pass)};
    Planner &planner = self().passes().planner;
    return planner.describe(planner.choose(request), batch);
}

std::vector<Schedule> Layer::schedules(Pass pass) const {
    return self().passes().planner.schedules(pass);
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
        self().passes().drop_copies(pass);
    }
}

int64_t Layer::packed_bytes() const {
    return self().passes().packed_bytes();
}

}  // namespace spillway::sparse
