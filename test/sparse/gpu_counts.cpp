// Counts what the layer's CUDA kernels do on the interpreter, under the planner's choice, and fails if a result is
// wrong or a count is past its limit. docs/internals/gpu.md defines the counts. usage: gpu_counts [--each] [--batch N]
// [W...]

#include <cmath>
#include <filesystem>
#include <iostream>
#include <numeric>

#include <dlfcn.h>

#include <CLI/CLI.hpp>

#include <spillway/sparse/files.h>

#include "cuda/device/control.h"
#include "report/text.h"
#include "sparse/data/type_names.h"
#include "workloads/patterns.h"
#include "workloads/reference.h"

namespace spillway::sparse::test {
namespace {

using namespace workloads;
using spillway::test::Interpreter;
using spillway::test::LaunchCounts;

constexpr int multiprocessors = 132;
constexpr int warp_threads = 32;
constexpr int sector_bytes = 32;
constexpr int least_entries = 100000;

Interpreter &interpreter() {
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    void *control = driver != nullptr ? dlsym(driver, "spillway_cuda_interpreter") : nullptr;
    return control != nullptr ? *reinterpret_cast<Interpreter *(*)()>(control)()
                              : throw Error("this needs the PTX interpreter; run scripts/gpu-counts.sh");
}

struct Counts {
    double instructions = 0;
    double bytes = 0;
    double shared_bytes = 0;
    double conflicts = 0;
    double blocks = 0;
    double resident_warps = 0;
    double sector_use = 0;
    double busiest_warp = 0;
};

enum class Over { Mean, Least, Most };

struct Column {
    const char *title;
    double Counts::*count;
    int decimals;
    /** How the layers' figures become one. All but the least should be low. */
    Over layers;
    /** For float32, and for the 16-bit types. */
    std::array<double, 2> limits;
};

const std::array<Column, 8> columns = {{{"instructions", &Counts::instructions, 2, Over::Mean, {3, 4}},
                                        {"bytes", &Counts::bytes, 2, Over::Mean, {4, 4}},
                                        {"shared bytes", &Counts::shared_bytes, 2, Over::Mean, {7, 4}},
                                        {"conflicts", &Counts::conflicts, 2, Over::Most, {0.25, 0.25}},
                                        {"blocks", &Counts::blocks, 0, Over::Least, {multiprocessors, multiprocessors}},
                                        {"warps", &Counts::resident_warps, 1, Over::Least, {12, 12}},
                                        {"sector use", &Counts::sector_use, 2, Over::Least, {0.8, 0.8}},
                                        {"busiest warp", &Counts::busiest_warp, 2, Over::Most, {4, 4}}}};

double real(int64_t count) {
    return static_cast<double>(count);
}

Counts counts_of(const std::vector<LaunchCounts> &launches, double useful_fmas) {
    const auto total = [&](int64_t LaunchCounts::*count) {
        return std::accumulate(launches.begin(), launches.end(), 0.0,
                               [&](double sum, const LaunchCounts &launch) { return sum + real(launch.*count); });
    };
    const double instructions = total(&LaunchCounts::instructions);
    const double turns = total(&LaunchCounts::shared_turns);
    Counts counts{instructions * warp_threads / useful_fmas,
                  total(&LaunchCounts::sectors_loaded) * sector_bytes / useful_fmas,
                  turns * 128 / useful_fmas,
                  total(&LaunchCounts::bank_conflicts) / std::max(turns, 1.0),
                  INFINITY,
                  INFINITY,
                  total(&LaunchCounts::bytes_stored) / (total(&LaunchCounts::sectors_stored) * sector_bytes)};
    for (const LaunchCounts &launch : launches) {
        const bool is_main = real(launch.instructions) > instructions / 4;
        if (is_main) {
            const double blocks = real(launch.blocks);
            const double warps = std::ceil(real(launch.threads) / warp_threads);
            const double resident = std::min(real(launch.resident_blocks), blocks / multiprocessors);
            counts.blocks = std::min(counts.blocks, blocks);
            counts.resident_warps = std::min(counts.resident_warps, resident * warps);
            counts.busiest_warp = std::max(counts.busiest_warp, real(launch.busiest_warp_instructions) * blocks *
                                                                    warps / real(launch.instructions));
        }
    }
    return counts;
}

constexpr std::array pass_names = {"forward", "gradA", "gradW", "backward"};
using OfEachPass = std::array<Counts, pass_names.size()>;

OfEachPass count_passes(const Pattern &pattern, Type type, Layout layout, int batch) {
    Tensor values(1, pattern.nonzeros(), type);
    values.assign(random_values(pattern.indices().size(), 1));
    const Layer layer(Matrix(pattern, values.values()), {Device::Cuda, type, {}});
    Tensor x(batch, layer.inputs(), type, layout);
    Tensor dy(batch, layer.outputs(), type, layout);
    for (Tensor *input : {&x, &dy}) {
        input->assign(random_values(static_cast<size_t>(batch) * static_cast<size_t>(input->features()), 2));
    }
    Operands operands = operands_for(layer, x, dy, layout);
    const auto check = [&](Pass pass) {
        if (!(operands.error(pass, layer.weights()) < 1)) {
            throw Error(pass_names.at(static_cast<size_t>(pass)) + std::string(" is wrong"));
        }
    };
    const double fmas = real(pattern.nonzeros()) * batch;
    std::vector<LaunchCounts> &launches = interpreter().launches;
    OfEachPass counts;
    // A pass's first call also copies W's values into its order, which counts too: training does so at every step.
    for (const Pass pass : all_passes) {
        launches.clear();
        operands.run(layer, pass);
        check(pass);
        counts.at(static_cast<size_t>(pass)) = counts_of(launches, fmas);
    }
    operands = operands_for(layer, x, dy, layout);
    launches.clear();
    layer.backward(x, dy, operands.dx, operands.dw);
    check(Pass::GradA);
    check(Pass::GradW);
    counts.back() = counts_of(launches, 2 * fmas);
    return counts;
}

Pattern with_a_full_row_and_column(const Pattern &pattern) {
    Coo coo = to_coo(Matrix(pattern));
    coo.values.clear();
    for (int index = 0; index < coo.rows + coo.columns; index++) {
        coo.row_indices.push_back(index < coo.rows ? index : coo.rows / 3);
        coo.column_indices.push_back(index < coo.rows ? coo.columns / 3 : index - coo.rows);
    }
    return from_coo(coo).pattern();
}

using Layers = std::vector<std::pair<std::string, Pattern>>;

class Report {
public:
    Report(int samples, bool shows_each) : batch(samples), shows_each_layer(shows_each) {
        for (const Column &column : columns) {
            rows.front().emplace_back(column.title);
        }
    }

    /** Holds only `limited` to its limit, if that is given. */
    void add(const std::string &title, const Layers &layers, Type type, double Counts::*limited = nullptr) {
        for (const Layout layout : {Layout::BatchMajor, Layout::FeatureMajor}) {
            std::vector<OfEachPass> counts;
            for (const auto &[name, pattern] : layers) {
                counts.push_back(count_passes(pattern, type, layout, batch));
            }
            for (size_t pass = 0; pass < pass_names.size(); pass++) {
                text::Row row = {title, name_of(type), layout == Layout::BatchMajor ? "batch-major" : "feature-major",
                                 pass_names.at(pass)};
                for (size_t layer = 0; shows_each_layer && layers.size() > 1 && layer < layers.size(); layer++) {
                    text::Row &detail = rows.emplace_back(text::Row{"  " + layers[layer].first, "", "", ""});
                    for (const Column &column : columns) {
                        detail.push_back(text::with_decimals(counts[layer].at(pass).*column.count, column.decimals) +
                                         " ");
                    }
                }
                for (const Column &column : columns) {
                    const double figure = over_layers(counts, pass, column);
                    const double limit = column.limits.at(type == Type::Float32 ? 0 : 1);
                    const bool holds = column.layers == Over::Least ? figure >= limit : figure <= limit;
                    const bool misses = !holds && (limited == nullptr || limited == column.count);
                    miss_count += misses ? 1 : 0;
                    row.push_back(text::with_decimals(figure, column.decimals) + (misses ? "*" : " "));
                }
                rows.push_back(row);
            }
        }
    }

    /** Returns the exit status. */
    int print() const {
        std::cout << text::aligned(rows, "llll" + std::string(columns.size(), 'r')) << "At batch " << batch << ", "
                  << miss_count << " are past their limits (*). These are counts, not times.\n";
        return miss_count == 0 ? 0 : 1;
    }

private:
    static double over_layers(const std::vector<OfEachPass> &counts, size_t pass, const Column &column) {
        double figure = counts.front().at(pass).*column.count;
        double product = 1;
        for (const OfEachPass &layer : counts) {
            const double each = layer.at(pass).*column.count;
            figure = column.layers == Over::Least ? std::min(figure, each) : std::max(figure, each);
            product *= std::pow(each, 1 / static_cast<double>(counts.size()));
        }
        return column.layers == Over::Mean ? product : figure;
    }

    int batch;
    bool shows_each_layer;
    int miss_count = 0;
    std::vector<text::Row> rows = {{"", "", "", ""}};
};

Layers read_layers(const std::vector<std::string> &paths) {
    if (paths.empty()) {
        return {{"generated", uneven_pattern(1024, 1024, 0.11, 1, {}, 0.3)}};
    }
    Layers layers;
    for (const std::string &path : paths) {
        if (const Pattern pattern = read_matrix(path).pattern(); pattern.nonzeros() >= least_entries) {
            layers.emplace_back(std::filesystem::path(path).stem(), pattern);
        }
    }
    return layers.empty() ? throw Error("none of these layers has 100,000 entries") : layers;
}

int count(int argc, char **argv) {
    CLI::App app("Counts what the layer's CUDA kernels do on the PTX interpreter.");
    std::vector<std::string> paths;
    std::vector<std::string> types = {"float32", "float16", "bfloat16"};
    int batch = 256;
    bool shows_each = false;
    app.add_option("W", paths, "Layers, of which those with 100,000 entries or more count. Otherwise, a generated one");
    app.add_option("--batch", batch, "The limits are those of 256")->check(CLI::Range(1, 1 << 20));
    app.add_option("--type", types, "Only this type")->check(CLI::IsMember(types))->allow_extra_args(false);
    app.add_flag("--each", shows_each, "Print each layer's counts too");
    CLI11_PARSE(app, argc, argv);

    const Layers layers = read_layers(paths);
    interpreter().registers_per_thread = 128;  // the most that test_ptx.py lets a kernel have
    Report report(batch, shows_each);
    for (const Type type : {Type::Float32, Type::Float16, Type::BFloat16}) {
        if (std::count(types.begin(), types.end(), name_of(type)) > 0) {
            report.add(layers.size() == 1 ? layers.front().first : std::to_string(layers.size()) + " layers", layers,
                       type);
        }
    }
    for (const int percent : {90, 99}) {
        const Pattern pattern = with_a_full_row_and_column(uneven_pattern(1024, 1024, 1 - percent / 100.0, 1, {}, 0));
        report.add("a full row, " + std::to_string(percent) + "%", {{"", pattern}}, Type::Float32,
                   &Counts::busiest_warp);
    }
    return report.print();
}

}  // namespace
}  // namespace spillway::sparse::test

int main(int argc, char **argv) try {
    return spillway::sparse::test::count(argc, argv);
} catch (const std::exception &error) {
    std::cerr << "gpu_counts: " << error.what() << '\n';
    return 1;
}
