#ifndef SPILLWAY_APPS_BENCH_PROBLEM_H
#define SPILLWAY_APPS_BENCH_PROBLEM_H

/** \file
 * The data that everyone in a benchmark of the layer shares.
 */

#include <array>
#include <memory>
#include <string>

#include <spillway/sparse/layer.h>

#include "bench/named_patterns.h"
#include "sparse/data/type_names.h"
#include "workloads/passes.h"

namespace spillway::bench {

using sparse::Layout;
using sparse::name_of;
using sparse::Pass;
using workloads::all_passes;

inline constexpr std::array both_layouts = {Layout::FeatureMajor, Layout::BatchMajor};

const char *name_of(Layout layout);

/** Float32 activations that start on a cache line. Copies share them. */
struct Array {
    Array(int samples, int width, Layout order);

    float *data() const {
        return memory.get();
    }
    bool is_feature_major() const {
        return layout == Layout::FeatureMajor;
    }
    /** The stride of the dimension that is not adjacent. */
    int stride() const {
        return is_feature_major() ? batch : features;
    }
    sparse::Tensor view() const;

    int batch;
    int features;
    Layout layout;
    std::shared_ptr<float> memory;
};

/** A pattern, with seeded values that the layer's type holds exactly. */
class Problem {
public:
    Problem(NamedPattern source, int samples, const sparse::LayerOptions &chosen = {});

    const Array &x(Layout layout) const;
    const Array &dy(Layout layout) const;

    /** A product's sparse matrix, operand and result. gradA's matrix is W's transpose, made beforehand. */
    // @{
    sparse::Compressed csr(Pass pass) const;
    const Array &operand(Pass pass, Layout layout) const;
    Array new_result(Pass pass, Layout layout) const;
    // @}

    /** Picks W's entries out of a dense, row-major gradient. */
    std::vector<float> entries_of(const float *dense) const;

    const workloads::Sums &expected(Pass pass) const;

    NamedPattern named;
    int batch;
    sparse::LayerOptions options;
    sparse::Matrix w;

private:
    std::vector<Array> xs, dys;
    mutable std::array<workloads::Sums, 3> references;
};

}  // namespace spillway::bench

#endif
