#include "bench/footprint.h"

#include <filesystem>
#include <numeric>

#include <malloc.h>
#include <unistd.h>

#include <spillway/sparse/files.h>
#include <spillway/sparse/frozen.h>

#include "report/text.h"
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
        const std::vector<double> seconds = best_times(runs);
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

/** Runs the command on files that `write` makes in a folder of their own. */
Case command_case(const std::string &name, const std::string &folder, const std::function<void()> &write,
                  const std::vector<std::string> &command) {
    const auto work = [=](const Send &send) {
        // The case is short, and has to remove its files.
        comparing::outlive_parent();
        const std::filesystem::path inputs = std::filesystem::absolute(folder) / ("inputs-" + std::to_string(getpid()));
        std::filesystem::create_directory(inputs);
        std::filesystem::current_path(inputs);
        // A process's peak starts at its parent's, so the files are made by another.
        comparing::ProcessEnd end = comparing::run_in_process([&](const Send &) { write(); });
        const auto run = [&](const Send &) { comparing::become(command); };
        const auto timed = [&] { end = comparing::run_in_process(run, {}, {{}, "log"}); };
        const double seconds = end.problem.empty() ? seconds_of(timed) : 0;
        std::filesystem::remove_all(inputs);
        if (!end.problem.empty()) {
            throw std::runtime_error(end.problem);
        }
        send({{"case", name}, {"seconds", seconds}, {"peak_bytes", end.peak_bytes}});
    };
    return {name, "commands", work};
}

void write_square_layer() {
    write_file("w.mtx", "%%MatrixMarket matrix coordinate real general\n16777216 16777216 1\n1 1 1\n");
}

void write_wide_layer() {
    constexpr int width = 4000000;
    constexpr int entries = 100000;
    sparse::Coo coo{64, width, {}, {}, {}};
    for (int entry = 0; entry < entries; entry++) {
        coo.row_indices.push_back(entry % coo.rows);
        coo.column_indices.push_back(entry * (width / entries));
    }
    sparse::write_matrix("w.npz", from_coo(coo));
    sparse::write_array("x.npy", {1, width, std::vector<float>(width, 1)});
}

}  // namespace

std::vector<Case> footprint_cases(const std::vector<NamedPattern> &patterns, const sparse::LayerOptions &options,
                                  const std::string &folder) {
    const std::string command = "/proc/self/exe";
    std::vector<Case> cases = {
        command_case("info on 2^24 x 2^24, with 1 entry", folder, write_square_layer, {command, "info", "w.mtx"}),
        command_case("forward on 64 x 4,000,000, with 100,000 entries, batch 1, bfloat16", folder, write_wide_layer,
                     {command, "forward", "w.npz", "--input", "x.npy", "--output", "y.npy", "--dtype", "bfloat16"})};
    for (const NamedPattern &named : patterns) {
        const auto work = [=](const Send &send) {
            const Footprint footprint(named.pattern, options);
            send({{"pattern", named.name},
                  {"nonzeros", named.pattern.nonzeros()},
                  {"frozen_bytes", footprint.frozen_bytes()},
                  {"training_bytes", footprint.training_bytes()},
                  {"in_turn", footprint.unsteadiness<sparse::Layer>()},
                  {"in_turn_frozen", footprint.unsteadiness<FrozenLayer>()}});
        };
        cases.push_back({named.name, "layers", work});
    }
    return cases;
}

std::string write_footprint_report(const std::string &folder, Report &report) {
    std::vector<text::Row> rows = {{"pattern", "entries", "frozen", "training", "in turn", "frozen"}};
    std::map<size_t, std::vector<double>> of_large_layers;
    for (const Json &layer : report.lists["layers"]) {
        rows.push_back({layer.at("pattern"), text::with_commas(layer.at("nonzeros"))});
        for (const char *field : {"frozen_bytes", "training_bytes", "in_turn", "in_turn_frozen"}) {
            rows.back().push_back(text::with_decimals(layer.at(field), 2));
            if (layer.at("nonzeros") >= 100000) {
                of_large_layers[rows.back().size()].push_back(layer.at(field));
            }
        }
    }
    if (!of_large_layers.empty()) {
        rows.push_back({"geometric mean", "100,000 up"});
    }
    for (const auto &[column, figures] : of_large_layers) {
        rows.back().push_back(text::with_decimals(geometric_mean(figures), 2));
    }
    std::vector<text::Row> runs = {{"the whole command", "time (s)", "peak bytes"}};
    for (const Json &each : report.lists["commands"]) {
        runs.push_back(
            {each.at("case"), text::with_decimals(each.at("seconds"), 2), text::with_commas(each.at("peak_bytes"))});
    }
    std::string tables =
        "Bytes for each entry: frozen, after batches of 1, 20, 50 and 256; and in training at batch 256,\n"
        "beside the caller's values and gradient. Then the time of those batches in turn, over each alone.\n\n" +
        text::aligned(rows, "lrrrrr") + "\n" + text::aligned(runs, "lrr");
    write_file(folder + "/memory.txt", tables);
    write_file(folder + "/memory.json",
               text::written({{"layers", report.lists["layers"]}, {"commands", report.lists["commands"]}}));
    return tables;
}

}  // namespace spillway::bench
