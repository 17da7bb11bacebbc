// spillway._sparse: the layer, on arrays that the package's Python allocates.

#include <bitset>
#include <cstring>
#include <mutex>

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include <spillway/sparse/frozen.h>

#include "arrays.h"
#include "openmp.h"
#include "support/fork_safe_mutex.h"

namespace spillway::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using sparse::Pattern;

/** Where a call runs. */
struct Place {
    int threads;
    bool uses_openmp;
    uintptr_t stream;

    sparse::Context context_for(const Input &input) const {
        return context_on(cuda_device_of(input));
    }

    sparse::Context context_on(int cuda_device) const {
        sparse::Context context{cuda_device, reinterpret_cast<void *>(stream), threads};  // NOLINT(*-to-ptr)
        if (uses_openmp && threads > 1) {
            run_on_openmp(context);
        }
        return context;
    }
};

std::vector<int32_t> copy_of(const Indices &indices) {
    return {indices.data(), indices.data() + indices.size()};
}

bool is_same(const std::vector<int32_t> &ours, const Indices &theirs) {
    return std::equal(ours.begin(), ours.end(), theirs.data(), theirs.data() + theirs.size());
}

template<typename Value>
nb::ndarray<nb::numpy, Value> to_numpy(std::vector<Value> values) {
    const size_t size = values.size();
    auto kept = std::make_unique<std::vector<Value>>(std::move(values));
    const nb::capsule owner(kept.get(), [](void *held) noexcept { delete static_cast<std::vector<Value> *>(held); });
    return {kept.release()->data(), {size}, owner};
}

using Bitmap = nb::ndarray<const uint8_t, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

/** CSR's offsets and columns. A row's first column is the lowest bit of its first byte. */
auto indices_of_bitmap(const Bitmap &bitmap) {
    const size_t rows = bitmap.shape(0);
    const size_t row_bytes = bitmap.shape(1);
    const auto word_at = [&](size_t row, size_t byte) {
        uint64_t word = 0;
        const uint8_t *from = bitmap.data() + row * row_bytes + byte;
        row_bytes - byte >= sizeof(word) ? std::memcpy(&word, from, sizeof(word))
                                         : std::memcpy(&word, from, row_bytes - byte);
        return word;
    };
    std::vector<int32_t> offsets(rows + 1);
    for (size_t row = 0, count = 0; row < rows; row++) {
        for (size_t byte = 0; byte < row_bytes; byte += sizeof(uint64_t)) {
            count += std::bitset<64>(word_at(row, byte)).count();
        }
        if (count > INT32_MAX || row_bytes > INT32_MAX / 8) {
            throw sparse::Error("the bitmap has over 2,147,483,647 entries or columns");
        }
        offsets[row + 1] = static_cast<int32_t>(count);
    }
    std::vector<int32_t> columns(static_cast<size_t>(offsets.back()));
    int32_t *next = columns.data();
    for (size_t row = 0; row < rows; row++) {
        for (size_t byte = 0; byte < row_bytes; byte += sizeof(uint64_t)) {
            for (uint64_t word = word_at(row, byte); word != 0; word &= word - 1) {
                *next++ = static_cast<int32_t>(byte * 8) + __builtin_ctzll(word);
            }
        }
    }
    return std::pair(to_numpy(std::move(offsets)), to_numpy(std::move(columns)));
}

sparse::LayerOptions options_for(sparse::Device device, std::pair<int, int> block, bool weights_stay = true) {
    sparse::LayerOptions options{device, sparse::Type::Float32, {block.first, block.second}};
    options.allow_small_batch_copies = weights_stay;
    return options;
}

sparse::Epilogue epilogue_for(const std::optional<Input> &bias, bool relu) {
    return {bias ? std::optional(tensor_over(*bias)) : std::nullopt, relu};
}

/** Has its own copy of W's values, or else is lent them by each pass. */
class Layer {
public:
    Layer(const Pattern &places, sparse::Device device, std::pair<int, int> block, const std::optional<Input> &values)
        : pattern(places),
          layer(values ? sparse::Matrix(places, matrix_over(places, *values).values()) : sparse::Matrix(places),
                options_for(device, block, values.has_value())) {}

    void forward(const Input &x, const Output &y, const std::optional<Input> &bias, bool relu, const Place &place,
                 const std::optional<Input> &values) {
        sparse::Tensor output = tensor_over(y);
        const auto lock = borrow(values);
        layer.forward(tensor_over(x), output, epilogue_for(bias, relu), place.context_for(x));
    }

    void grad_a(const Input &dy, const Output &dx, const Place &place, const std::optional<Input> &values) {
        sparse::Tensor output = tensor_over(dx);
        const auto lock = borrow(values);
        layer.grad_a(tensor_over(dy), output, place.context_for(dy));
    }

    void grad_w(const Input &x, const Input &dy, const Output &dw, const Place &place) {
        sparse::Matrix output = matrix_over(pattern, dw);
        const std::lock_guard lock(lending);
        layer.grad_w(tensor_over(x), tensor_over(dy), output, sparse::Write::Replace, place.context_for(x));
    }

    void backward(const Input &x, const Input &dy, const Output &dx, const Output &dw, const Place &place,
                  const std::optional<Input> &values) {
        sparse::Tensor input_gradient = tensor_over(dx);
        sparse::Matrix weight_gradient = matrix_over(pattern, dw);
        const auto lock = borrow(values);
        layer.backward(tensor_over(x), tensor_over(dy), input_gradient, weight_gradient, sparse::Write::Replace,
                       place.context_for(x));
    }

private:
    /** A new view has a new version, so the pass packs the values afresh. */
    std::unique_lock<ForkSafeMutex> borrow(const std::optional<Input> &values) {
        if (!values) {
            return {};
        }
        std::unique_lock lock(lending);
        layer.weights() = matrix_over(pattern, *values);
        return lock;
    }

    Pattern pattern;
    sparse::Layer layer;
    /** Held for a whole pass, so a fork waits for that. The pass never needs the GIL, which the fork holds. */
    ForkSafeMutex lending;
};

void define_sparse(nb::module_ &module) {
    using Unlocked = nb::call_guard<nb::gil_scoped_release>;
    using sparse::FrozenLayer;
    const nb::exception<sparse::Error> error(module, "Error", PyExc_ValueError);

    nb::enum_<sparse::Device>(module, "Device")
        .value("cpu", sparse::Device::Cpu)
        .value("opencl", sparse::Device::OpenCL)
        .value("cuda", sparse::Device::Cuda);

    nb::class_<Place>(module, "Place").def(nb::init<int, bool, uintptr_t>(), "threads"_a, "uses_openmp"_a, "stream"_a);

    const auto make_pattern = [](Pattern *self, int rows, int columns, const Indices &offsets, const Indices &indices) {
        new (self) Pattern(rows, columns, copy_of(offsets), copy_of(indices));
    };
    const auto equals = [](const Pattern &self, const Indices &offsets, const Indices &indices) {
        return is_same(self.offsets(), offsets) && is_same(self.indices(), indices);
    };
    nb::class_<Pattern>(module, "Pattern")
        .def("__init__", make_pattern, "rows"_a, "columns"_a, "offsets"_a.noconvert(), "indices"_a.noconvert(),
             Unlocked())
        .def("equals", equals, "offsets"_a.noconvert(), "indices"_a.noconvert(), Unlocked());

    module.def("indices_of_bitmap", indices_of_bitmap);

    nb::class_<Layer>(module, "Layer")
        .def(nb::init<const Pattern &, sparse::Device, std::pair<int, int>, const std::optional<Input> &>(),
             "pattern"_a, "device"_a, "block"_a, "values"_a = nb::none(), Unlocked())
        .def("forward", &Layer::forward, "x"_a, "y"_a, "bias"_a.none(), "relu"_a, "place"_a, "values"_a = nb::none(),
             Unlocked())
        .def("grad_a", &Layer::grad_a, "dy"_a, "dx"_a, "place"_a, "values"_a = nb::none(), Unlocked())
        .def("grad_w", &Layer::grad_w, Unlocked())
        .def("backward", &Layer::backward, Unlocked());

    nb::enum_<sparse::WeightType>(module, "WeightType")
        .value("float32", sparse::WeightType::Float32)
        .value("float16", sparse::WeightType::Float16)
        .value("bfloat16", sparse::WeightType::BFloat16)
        .value("int8", sparse::WeightType::Int8);

    const auto freeze = [](FrozenLayer *self, const Pattern &pattern, sparse::Device device, std::pair<int, int> block,
                           const Input &values, sparse::WeightType type, int scale_columns) {
        new (self) FrozenLayer(pattern, tensor_over(values), options_for(device, block), {type, scale_columns});
    };
    const auto dense_is_faster = [](const FrozenLayer &self, const Input &x) {
        const sparse::Tensor input = tensor_over(x);
        return self.dense_is_faster(input.batch(), input.type());
    };
    const auto dense_rows = [](const FrozenLayer &self, int first, const Output &rows, const Place &place) {
        sparse::Tensor output = tensor_over(rows);
        self.dense_rows(first, output, place.context_on(-1));
    };
    const auto forward = [](const FrozenLayer &self, const Input &x, const Output &y, const std::optional<Input> &bias,
                            const Place &place) {
        sparse::Tensor output = tensor_over(y);
        self.forward(tensor_over(x), output, epilogue_for(bias, false), place.context_for(x));
    };
    const auto unpack = [](const FrozenLayer &self) {
        const sparse::Matrix w = [&] {
            const nb::gil_scoped_release unlocked;
            return self.weights();
        }();
        return nb::make_tuple(to_numpy(w.values()), to_numpy(w.pattern().offsets()), to_numpy(w.pattern().indices()));
    };
    nb::class_<FrozenLayer>(module, "FrozenLayer", nb::is_weak_referenceable())
        .def("__init__", freeze, Unlocked())
        .def("forward", forward, "x"_a, "y"_a, "bias"_a.none(), "place"_a, Unlocked())
        .def("dense_is_faster", dense_is_faster)
        .def("dense_rows", dense_rows, Unlocked())
        .def("unpack", unpack)
        .def("packed_bytes", &FrozenLayer::packed_bytes, Unlocked());
}

}  // namespace
}  // namespace spillway::python

NB_MODULE(_sparse, module) {
    // A model that a program still holds at exit is no leak.
    nanobind::set_leak_warnings(false);
    spillway::python::define_sparse(module);
}
