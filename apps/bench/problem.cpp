#include "bench/problem.h"

#include <algorithm>
#include <cstdlib>

#include "workloads/patterns.h"

namespace spillway::bench {
namespace {

std::vector<float> rounded_values(int rows, int columns, sparse::Type type, unsigned seed) {
    sparse::Tensor rounded(rows, columns, type);
    rounded.assign(workloads::random_values(static_cast<size_t>(rows) * static_cast<size_t>(columns), seed));
    return rounded.values();
}

std::vector<Array> in_both_layouts(int batch, int features, sparse::Type type, unsigned seed) {
    const std::vector<float> values = rounded_values(batch, features, type, seed);
    std::vector<Array> arrays;
    for (const Layout layout : {Layout::FeatureMajor, Layout::BatchMajor}) {
        arrays.emplace_back(batch, features, layout).view().assign(values);
    }
    return arrays;
}

}  // namespace

const char *name_of(Layout layout) {
    return layout == Layout::FeatureMajor ? "feature-major" : "batch-major";
}

Array::Array(int samples, int width, Layout order) : batch(samples), features(width), layout(order) {
    constexpr size_t line = 64;
    const size_t count = static_cast<size_t>(batch) * static_cast<size_t>(features);
    memory.reset(static_cast<float *>(std::aligned_alloc(line, (count * sizeof(float) / line + 1) * line)), std::free);
    if (!memory) {
        throw std::bad_alloc();
    }
    std::fill_n(data(), count, 0.0F);
}

sparse::Tensor Array::view() const {
    return sparse::Tensor::view(data(), sparse::Type::Float32, batch, features, is_feature_major() ? 1 : features,
                                is_feature_major() ? batch : 1);
}

Problem::Problem(NamedPattern source, int samples, const sparse::LayerOptions &chosen)
    : named(std::move(source)), batch(samples), options(chosen),
      w(named.pattern, rounded_values(1, named.pattern.nonzeros(), options.type, 1)),
      xs(in_both_layouts(batch, named.pattern.columns(), options.type, 2)),
      dys(in_both_layouts(batch, named.pattern.rows(), options.type, 3)) {}

sparse::Compressed Problem::csr(Pass pass) const {
    if (pass != Pass::GradA) {
        return to_csr(w);
    }
    sparse::Compressed transposed = to_csc(w);
    std::swap(transposed.rows, transposed.columns);
    return transposed;
}

const Array &Problem::operand(Pass pass, Layout layout) const {
    return pass == Pass::GradA ? dy(layout) : x(layout);
}

Array Problem::new_result(Pass pass, Layout layout) const {
    return {batch, (pass == Pass::GradA ? x(layout) : dy(layout)).features, layout};
}

std::vector<float> Problem::entries_of(const float *dense) const {
    sparse::Coo entries = to_coo(w);
    for (size_t i = 0; i < entries.values.size(); i++) {
        entries.values[i] = dense[int64_t{entries.row_indices[i]} * entries.columns + entries.column_indices[i]];
    }
    return entries.values;
}

const workloads::Sums &Problem::expected(Pass pass) const {
    workloads::Sums &sums = references.at(static_cast<size_t>(pass));
    if (sums.empty()) {
        sums = workloads::reference_of(pass, w, xs.back().view(), dys.back().view());
    }
    return sums;
}

}  // namespace spillway::bench
