#ifndef SPILLWAY_APPS_BENCH_PROBLEM_H
#define SPILLWAY_APPS_BENCH_PROBLEM_H

/** \file
 * The data that everyone in a benchmark of the layer shares.
 */

#include <array>
#include <filesystem>
#include <memory>
#include <string>

#include <spillway/sparse/layer.h>

#include "sparse/data/type_names.h"
#include "workloads/reference.h"

namespace spillway::bench {

struct NamedPattern {
    std::string name;
    sparse::Pattern pattern;
};

/** Shapes and sparsities of pruned Transformer and ResNet layers, with rows as uneven. */
std::vector<NamedPattern> generated_patterns(sparse::Block block = {});

NamedPattern generated_pattern(int rows, int columns, int sparsity_percent, sparse::Block block = {},
                               double spread = 0.5);

std::vector<NamedPattern> read_patterns(const std::vector<std::string> &paths);

/** The files of a folder that have a matrix's extension, in order. Throws if there is none. */
std::vector<std::string> matrix_files_in(const std::filesystem::path &folder);

/** Of those files. Throws if one has no entries. */
std::vector<NamedPattern> patterns_in(const std::filesystem::path &folder);

using sparse::Layout;
using sparse::name_of;
using sparse::Pass;
using workloads::all_passes;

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

    const Array &x(Layout layout) const {
        return layout == xs.front().layout ? xs.front() : xs.back();
    }
    const Array &dy(Layout layout) const {
        return layout == dys.front().layout ? dys.front() : dys.back();
    }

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
