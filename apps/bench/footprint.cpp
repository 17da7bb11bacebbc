#include "bench/footprint.h"

#include <filesystem>
#include <numeric>

#include <fcntl.h>
#include <malloc.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <spillway/sparse/files.h>
#include <spillway/sparse/frozen.h>

#include "bench/sweep.h"
#include "report/json.h"
#include "report/table.h"
#include "support/output_file.h"
#include "support/timing.h"
#include "workloads/patterns.h"

namespace spillway::bench {
namespace {

using sparse::FrozenLayer;
using sparse::Tensor;

constexpr std::array mixed_batches = {1, 20, 50, 256};

/** The heap that a second of what `make` returns adds to a first, which leaves out the scratch that layers share. */
template<typename Make>
double bytes_of_another(Make make) {
    const auto in_use = [] {
        const struct mallinfo2 heap = mallinfo2();
        return static_cast<double>(heap.uordblks + heap.hblkhd);
    };
    const auto first = make();
    const double before = in_use();
    const auto second = make();
    return in_use() - before;
}

class Footprint {
public:
    Footprint(const sparse::Pattern &pattern, const sparse::LayerOptions &chosen)
        : w(workloads::random_matrix(pattern, 1)), options(chosen) {}

    double frozen_bytes() const {
        return per_entry(bytes_of_another([&] {
            const FrozenLayer layer(own_copy(), options);
            for (const int batch : mixed_batches) {
                forward_at(layer, batch)();
            }
            return layer;
        }));
    }

    double training_bytes() const {
        std::vector<float> gradient(w.values().size());
        return per_entry(bytes_of_another([&] {
            sparse::Layer layer(sparse::Matrix::view(own_copy().pattern(), w.values().data()), options);
            workloads::Operands operands = workloads::operands_for(layer, Tensor(256, layer.inputs(), options.type),
                                                                   Tensor(256, layer.outputs(), options.type));
            operands.dw = sparse::Matrix::view(layer.weights().pattern(), gradient.data());
            for (const Pass pass : all_passes) {
                operands.run(layer, pass);
            }
            return layer;
        }));
    }

    /** The time of the batches in turn, over the sum of their times alone. */
    template<typename AnyLayer>
    double unsteadiness() const {
        const AnyLayer layer(w, options);
        std::vector<std::function<void()>> runs;
        runs.reserve(mixed_batches.size() + 1);
        for (const int batch : mixed_batches) {
            runs.push_back(forward_at(layer, batch));
        }
        runs.emplace_back([each = runs] {
            for (const auto &run : each) {
                run();
            }
        });
        const std::vector<double> seconds = time_in_turns(runs);
        return seconds.back() / std::accumulate(seconds.begin(), seconds.end() - 1, 0.0);
    }

private:
    /** With a pattern of its own, so that a layer that keeps it is charged for it. */
    sparse::Matrix own_copy() const {
        return from_csr(to_csr(w));
    }

    double per_entry(double bytes) const {
        return bytes / std::max(w.pattern().nonzeros(), 1);
    }

    template<typename AnyLayer>
    std::function<void()> forward_at(const AnyLayer &layer, int batch) const {
        Tensor x(batch, layer.inputs(), options.type);
        x.assign(workloads::random_values(static_cast<size_t>(batch) * static_cast<size_t>(layer.inputs()), 2));
        return [&layer, x, y = Tensor(batch, layer.outputs(), options.type)]() mutable { layer.forward(x, y); };
    }

    sparse::Matrix w;
    sparse::LayerOptions options;
};

text::Json run_command(const std::string &title, std::vector<std::string> words) {
    std::vector<char *> arguments(words.size() + 1);
    std::transform(words.begin(), words.end(), arguments.begin(), [](std::string &word) { return word.data(); });
    posix_spawn_file_actions_t quiet;
    posix_spawn_file_actions_init(&quiet);
    posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    int status = -1;
    rusage usage{};
    const double seconds = seconds_of([&] {
        if (pid_t child = 0; posix_spawn(&child, arguments[0], &quiet, nullptr, arguments.data(), environ) == 0) {
            wait4(child, &status, 0, &usage);
        }
    });
    posix_spawn_file_actions_destroy(&quiet);
    if (status != 0) {
        throw std::runtime_error("the command failed on " + title);
    }
    return {{"case", title}, {"seconds", seconds}, {"peak_bytes", usage.ru_maxrss * 1024}};
}

/** A child's peak starts at its parent's, so this comes first. */
text::Json run_on_empty_layers(const std::string &command, const std::string &folder) {
    constexpr int width = 4000000;
    constexpr int entries = 100000;
    const std::string square = folder + "/square.mtx";
    const std::string wide = folder + "/wide.npz";
    const std::string x = folder + "/x.npy";
    const std::string y = folder + "/y.npy";
    write_file(square, "%%MatrixMarket matrix coordinate real general\n16777216 16777216 1\n1 1 1\n");
    sparse::Coo coo{64, width, {}, {}, {}};
    for (int entry = 0; entry < entries; entry++) {
        coo.row_indices.push_back(entry % coo.rows);
        coo.column_indices.push_back(entry * (width / entries));
    }
    sparse::write_matrix(wide, from_coo(coo));
    sparse::write_array(x, {1, width, std::vector<float>(width, 1)});
    text::Json cases = {run_command("info on 2^24 x 2^24, with 1 entry", {command, "info", square}),
                        run_command("forward on 64 x 4,000,000, with 100,000 entries, batch 1, bfloat16",
                                    {command, "forward", wide, "--input", x, "--output", y, "--dtype", "bfloat16"})};
    for (const std::string &path : {square, wide, x, y}) {
        std::filesystem::remove(path);
    }
    return cases;
}

}  // namespace

std::string report_footprint(const std::vector<NamedPattern> &patterns, const sparse::LayerOptions &options,
                             const std::string &command, const std::string &folder) {
    std::string scratch = std::filesystem::temp_directory_path() / "spillway-XXXXXX";
    if (mkdtemp(scratch.data()) == nullptr) {
        throw std::runtime_error("could not make a folder like " + scratch);
    }
    const text::Json commands = run_on_empty_layers(command, scratch);
    std::filesystem::remove(scratch);

    constexpr std::array fields = {"frozen_bytes", "training_bytes", "in_turn", "in_turn_frozen"};
    std::vector<text::Row> rows = {{"pattern", "entries", "frozen", "training", "in turn", "frozen"}};
    text::Json layers = text::Json::array();
    std::array<std::vector<double>, fields.size()> of_large_layers;
    for (const NamedPattern &named : patterns) {
        const Footprint footprint(named.pattern, options);
        const std::array figures = {footprint.frozen_bytes(), footprint.training_bytes(),
                                    footprint.unsteadiness<sparse::Layer>(), footprint.unsteadiness<FrozenLayer>()};
        rows.push_back({named.name, text::with_commas(named.pattern.nonzeros())});
        layers.push_back({{"pattern", named.name}, {"nonzeros", named.pattern.nonzeros()}});
        for (size_t i = 0; i < fields.size(); i++) {
            rows.back().push_back(text::with_decimals(figures.at(i), 2));
            layers.back()[fields.at(i)] = figures.at(i);
            if (named.pattern.nonzeros() >= 100000) {
                of_large_layers.at(i).push_back(figures.at(i));
            }
        }
    }
    if (!of_large_layers.front().empty()) {
        rows.push_back({"geometric mean", "100,000 up"});
        for (const std::vector<double> &figures : of_large_layers) {
            rows.back().push_back(text::with_decimals(geometric_mean(figures), 2));
        }
    }
    std::vector<text::Row> runs = {{"the whole command", "time (s)", "peak bytes"}};
    for (const text::Json &each : commands) {
        runs.push_back({each.at("case"), text::with_decimals(each.at("seconds"), 2),
                        text::with_commas(each.at("peak_bytes").get<int64_t>())});
    }
    std::string tables =
        "Bytes for each entry: frozen, after batches of 1, 20, 50 and 256; and in training at batch 256,\n"
        "beside the caller's values and gradient. Then the time of those batches in turn, over each alone.\n\n" +
        text::aligned(rows, "lrrrrr") + "\n" + text::aligned(runs, "lrr");
    write_file(folder + "/memory.txt", tables);
    write_file(folder + "/memory.json", text::written({{"layers", layers}, {"commands", commands}}));
    return tables;
}

}  // namespace spillway::bench
