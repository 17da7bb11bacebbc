// spillway._sparse: the layer, on arrays that the package's Python allocates.

#include <bitset>
#include <cstring>

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>

#include <spillway/sparse/frozen.h>

#include "layers.h"
#include "place.h"

namespace spillway::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using sparse::Pattern;

std::vector<int32_t> copy_of(const Indices &indices) {
    return {indices.data(), indices.data() + indices.size()};
}

bool is_same(const std::vector<int32_t> &ours, const Indices &theirs) {
    return std::equal(ours.begin(), ours.end(), theirs.data(), theirs.data() + theirs.size());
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

void define_sparse(nb::module_ &module) {
    const nb::exception<sparse::Error> error(module, "Error", PyExc_ValueError);

    nb::enum_<sparse::Device>(module, "Device")
        .value("cpu", sparse::Device::Cpu)
        .value("opencl", sparse::Device::OpenCL)
        .value("cuda", sparse::Device::Cuda);

    nb::class_<Place>(module, "Place")
        .def(nb::init<int, bool, uintptr_t, nb::object>(), "threads"_a, "uses_openmp"_a, "stream"_a,
             "allocate"_a = nb::none());

    const auto make_pattern = [](Pattern *self, int rows, int columns, const Indices &offsets, const Indices &indices) {
        new (self) Pattern(rows, columns, copy_of(offsets), copy_of(indices));
    };
    const auto equals = [](const Pattern &self, const Indices &offsets, const Indices &indices) {
        return is_same(self.offsets(), offsets) && is_same(self.indices(), indices);
    };
    nb::class_<Pattern>(module, "Pattern")
        .def("__init__", make_pattern, "rows"_a, "columns"_a, "offsets"_a.noconvert(), "indices"_a.noconvert(),
             nb::call_guard<Unlocked>())
        .def("equals", equals, "offsets"_a.noconvert(), "indices"_a.noconvert(), nb::call_guard<Unlocked>());

    module.def("indices_of_bitmap", indices_of_bitmap);

    nb::enum_<sparse::WeightType>(module, "WeightType")
        .value("float32", sparse::WeightType::Float32)
        .value("float16", sparse::WeightType::Float16)
        .value("bfloat16", sparse::WeightType::BFloat16)
        .value("int8", sparse::WeightType::Int8);

    define_layers(module);
}

}  // namespace
}  // namespace spillway::python

NB_MODULE(_sparse, module) {
    // A model that a program still holds at exit is no leak.
    nanobind::set_leak_warnings(false);
    spillway::python::define_sparse(module);
}
