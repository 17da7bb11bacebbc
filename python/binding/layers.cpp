#include "layers.h"

#include <sstream>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <spillway/sparse/frozen.h>

#include "place.h"
#include "sparse/run/csr_layer.h"
#include "sparse/run/graph_watch.h"

namespace spillway::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using sparse::Pattern;
using sparse::Schedule;
using sparse::Tensor;
using WithoutGil = nb::call_guard<Unlocked>;
using BlockShape = std::pair<int, int>;
using Bias = std::optional<Input>;

sparse::LayerOptions options_for(sparse::Device device, BlockShape block) {
    return {device, sparse::Type::Float32, {block.first, block.second}};
}

std::optional<Tensor> bias_over(const Bias &bias) {
    return bias ? std::optional(tensor_over(*bias)) : std::nullopt;
}

/** For NumPy. It has its own copy of W's values. */
void define_layer(nb::module_ &module) {
    using sparse::Layer;
    const auto make = [](Layer *self, const Pattern &pattern, sparse::Device device, BlockShape block,
                         const Input &values) {
        new (self) Layer(sparse::Matrix(pattern, matrix_over(pattern, values).values()), options_for(device, block));
    };
    const auto forward = [](const Layer &self, const Input &x, const Output &y, const Bias &bias, bool relu,
                            const Place &place) {
        Tensor output = tensor_over(y);
        self.forward(tensor_over(x), output, {bias_over(bias), relu}, place.context_for(x));
    };
    const auto grad_a = [](const Layer &self, const Input &dy, const Output &dx, const Place &place) {
        Tensor output = tensor_over(dx);
        self.grad_a(tensor_over(dy), output, place.context_for(dy));
    };
    const auto grad_w = [](const Layer &self, const Input &x, const Input &dy, const Output &dw, const Place &place) {
        sparse::Matrix output = matrix_over(self.weights().pattern(), dw);
        self.grad_w(tensor_over(x), tensor_over(dy), output, sparse::Write::Replace, place.context_for(x));
    };
    nb::class_<Layer>(module, "Layer")
        .def("__init__", make, WithoutGil())
        .def("forward", forward, "x"_a, "y"_a, "bias"_a.none(), "relu"_a, "place"_a, WithoutGil())
        .def("grad_a", grad_a, WithoutGil())
        .def("grad_w", grad_w, WithoutGil());
}

/** For PyTorch. Each pass is lent W. */
class LentLayer {
public:
    using Arrays = std::pair<Input, Input>;

    LentLayer(const Pattern &places, sparse::Device device, BlockShape block)
        : pattern(places), layer(places, device, {block.first, block.second}) {}

    bool is_stale() const {
        return layer.is_stale();
    }

    bool dense_is_faster(const Input &x) const {
        const Tensor input = tensor_over(x);
        return layer.dense_is_faster(input.batch(), input.type());
    }

    template<bool mends>
    void forward(const Arrays &indices, const Input &values, const Input &x, const Bias &bias, const Output &y,
                 const Place &place) const {
        const sparse::Matrix w = matrix_over(pattern, values);
        Tensor output = tensor_over(y);
        mends ? layer.mend(sparse::Pass::Forward, beside(x, indices), w, tensor_over(x), bias_over(bias), output,
                           place.context_for(x))
              : layer.forward(beside(x, indices), w, tensor_over(x), bias_over(bias), output, place.context_for(x));
    }

    template<bool mends>
    void grad_a(const Arrays &indices, const Input &values, const Input &dy, const Output &dx,
                const Place &place) const {
        const sparse::Matrix w = matrix_over(pattern, values);
        Tensor output = tensor_over(dx);
        mends ? layer.mend(sparse::Pass::GradA, beside(dy, indices), w, tensor_over(dy), {}, output,
                           place.context_for(dy))
              : layer.grad_a(beside(dy, indices), w, tensor_over(dy), output, place.context_for(dy));
    }

    void grad_w(const Arrays &indices, const Input &x, const Input &dy, const Output &dw, const Place &place) const {
        sparse::Matrix output = matrix_over(pattern, dw);
        layer.grad_w(beside(x, indices), tensor_over(x), tensor_over(dy), output, place.context_for(x));
    }

    void dense_rows(const Arrays &indices, const Input &values, int first, const Output &rows,
                    const Place &place) const {
        Tensor output = tensor_over(rows);
        layer.dense_rows(beside(rows, indices), matrix_over(pattern, values), first, output, place.context_for(rows));
    }

    void sample_rows(const Arrays &indices, int first, const Input &rows, const Output &dw, const Place &place) const {
        sparse::Matrix output = matrix_over(pattern, dw);
        layer.sample_rows(beside(rows, indices), first, tensor_over(rows), output, place.context_for(rows));
    }

private:
    /** They must be on the operand's device. */
    template<typename Array>
    sparse::CsrIndices beside(const Array &operand, const Arrays &indices) const {
        return {address_of_indices(indices.first, pattern.offsets().size(), cuda_device_of(operand)),
                address_of_indices(indices.second, pattern.indices().size(), cuda_device_of(operand))};
    }

    Pattern pattern;
    sparse::CsrLayer layer;
};

void define_csr_layer(nb::module_ &module) {
    nb::class_<LentLayer> layer(module, "CsrLayer");
    layer.def(nb::init<const Pattern &, sparse::Device, BlockShape>(), WithoutGil())
        .def("is_stale", &LentLayer::is_stale)
        .def("dense_is_faster", &LentLayer::dense_is_faster)
        .def("grad_a", &LentLayer::grad_a<false>, WithoutGil())
        .def("mend_grad_a", &LentLayer::grad_a<true>, WithoutGil())
        .def("grad_w", &LentLayer::grad_w, WithoutGil())
        .def("dense_rows", &LentLayer::dense_rows, WithoutGil())
        .def("sample_rows", &LentLayer::sample_rows, WithoutGil());
    for (const auto &[name, function] :
         {std::pair("forward", &LentLayer::forward<false>), std::pair("mend_forward", &LentLayer::forward<true>)}) {
        layer.def(name, function, "indices"_a, "values"_a, "x"_a, "bias"_a.none(), "y"_a, "place"_a, WithoutGil());
    }
}

std::string name_of(Schedule schedule) {
    std::ostringstream name;
    name << schedule;
    return name.str();
}

void define_frozen_layer(nb::module_ &module) {
    using sparse::FrozenLayer;
    const auto freeze = [](FrozenLayer *self, const Pattern &pattern, sparse::Device device, BlockShape block,
                           const Input &values, sparse::WeightType type, int scale_columns) {
        new (self) FrozenLayer(pattern, tensor_over(values), options_for(device, block), {type, scale_columns});
    };
    const auto upload = [](const FrozenLayer &self, int device, const Place &place) {
        self.upload(place.context_on(device));
    };
    const auto has_schedules = [](const FrozenLayer &self) { return !self.schedules(sparse::Type::Float32).empty(); };
    const auto schedules = [](const FrozenLayer &self, const Input &x) {
        std::vector<std::string> names;
        for (const Schedule schedule : self.schedules(tensor_over(x).type())) {
            names.push_back(name_of(schedule));
        }
        return names;
    };
    const auto usual_schedule = [](const FrozenLayer &self, const Input &x) {
        const Tensor input = tensor_over(x);
        return name_of(self.plan(input.batch(), sparse::Layout::BatchMajor, input.type()).schedule);
    };
    const auto dense_is_faster = [](const FrozenLayer &self, const Input &x) {
        const Tensor input = tensor_over(x);
        return self.dense_is_faster(input.batch(), input.type());
    };
    const auto dense_rows = [](const FrozenLayer &self, int first, const Output &rows, const Place &place) {
        Tensor output = tensor_over(rows);
        self.dense_rows(first, output, place.context_for(rows));
    };
    const auto forward = [](const FrozenLayer &self, const Input &x, const Output &y, const Bias &bias,
                            const Place &place, std::string_view schedule) {
        Tensor output = tensor_over(y);
        self.forced(schedule == "rows"    ? Schedule::Rows
                    : schedule == "tiles" ? Schedule::Tiles
                                          : Schedule::Automatic)
            .forward(tensor_over(x), output, {bias_over(bias)}, place.context_for(x));
    };
    const auto mend = [](const FrozenLayer &self, const Input &x, const Output &y, const Bias &bias,
                         const Place &place) {
        Tensor output = tensor_over(y);
        self.mend(tensor_over(x), output, {bias_over(bias)}, place.context_for(x));
    };
    const auto unpack = [](const FrozenLayer &self) {
        const sparse::Matrix w = [&] {
            const Unlocked unlocked;
            return self.weights();
        }();
        return nb::make_tuple(to_numpy(w.values()), to_numpy(w.pattern().offsets()), to_numpy(w.pattern().indices()));
    };
    nb::class_<FrozenLayer>(module, "FrozenLayer", nb::is_weak_referenceable())
        .def("__init__", freeze, WithoutGil())
        .def("upload", upload, WithoutGil())
        .def("forward", forward, "x"_a, "y"_a, "bias"_a.none(), "place"_a, "schedule"_a = "automatic", WithoutGil())
        .def("mend", mend, "x"_a, "y"_a, "bias"_a.none(), "place"_a, WithoutGil())
        .def("has_schedules", has_schedules)
        .def("schedules", schedules)
        .def("usual_schedule", usual_schedule)
        .def("dense_is_faster", dense_is_faster)
        .def("dense_rows", dense_rows, WithoutGil())
        .def("unpack", unpack)
        .def("packed_bytes", &FrozenLayer::packed_bytes, WithoutGil());
}

void define_graph_watch(nb::module_ &module) {
    using sparse::GraphWatch;
    const auto note = [](const GraphWatch &self, int device, const Place &place) {
        self.note(place.context_on(device));
    };
    nb::class_<GraphWatch>(module, "GraphWatch")
        .def(nb::init<>())
        .def("note", note, WithoutGil())
        .def("is_held", &GraphWatch::is_held, WithoutGil())
        .def_static("sweep", &GraphWatch::sweep, WithoutGil());
}

}  // namespace

void define_layers(nb::module_ &module) {
    define_layer(module);
    define_csr_layer(module);
    define_frozen_layer(module);
    define_graph_watch(module);
}

}  // namespace spillway::python
