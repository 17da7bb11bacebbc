#include <spillway/comparison.h>

#include <algorithm>
#include <fstream>
#include <stdexcept>

#include "report/escape.h"
#include "report/plot.h"
#include "report/table.h"

namespace spillway {

using text::json_string;
using text::with_commas;
using text::with_decimals;

std::string Comparison::table() const {
    std::vector<text::Row> lines = {
        {"pipeline", "variant", "time (ms)", "scratch bytes", "launches", "allocations", "compile (s)"}};
    for (const Measurement &row : rows) {
        if (row.problem.empty()) {
            lines.push_back({row.pipeline, row.variant, with_decimals(row.seconds * 1e3, 3),
                             with_commas(row.scratch_bytes), with_commas(row.launches), with_commas(row.allocations),
                             with_decimals(row.compile_seconds, 2)});
        } else {
            lines.push_back({row.pipeline, row.variant, row.problem});
        }
    }
    return text::aligned(lines, "llrrrrr");
}

std::string Comparison::json() const {
    std::string list;
    for (const Measurement &row : rows) {
        list += list.empty() ? "\n" : ",\n";
        list += R"({"pipeline": )" + json_string(row.pipeline) + R"(, "variant": )" + json_string(row.variant) +
                R"(, "problem": )" + json_string(row.problem) + R"(, "seconds": )" + with_decimals(row.seconds, 9) +
                R"(, "scratch_bytes": )" + std::to_string(row.scratch_bytes) + R"(, "launches": )" +
                std::to_string(row.launches) + R"(, "allocations": )" + std::to_string(row.allocations) +
                R"(, "compile_seconds": )" + with_decimals(row.compile_seconds, 3) + "}";
    }
    return R"({"rows": [)" + list + "\n]}\n";
}

std::string Comparison::svg() const {
    std::vector<text::Plot> plots;
    for (const Measurement &row : rows) {
        auto plot = std::find_if(plots.begin(), plots.end(),
                                 [&](const text::Plot &each) { return each.title == row.pipeline; });
        if (plot == plots.end()) {
            plot = plots.insert(plot, {row.pipeline, {"scratch bytes", true}, {"time (ms)"}, {}});
        }
        if (row.problem.empty()) {
            plot->series.push_back({row.variant, {{static_cast<double>(row.scratch_bytes), row.seconds * 1e3}}});
        }
    }
    return text::svg_of(plots);
}

void Comparison::write(const std::string &prefix) const {
    for (const auto &[extension, contents] : {std::pair(".txt", table()), {".json", json()}, {".svg", svg()}}) {
        std::ofstream file(prefix + extension);
        if (!(file << contents << std::flush)) {
            throw std::runtime_error("could not write " + prefix + extension +
                                     ". Check that its folder exists and is writable.");
        }
    }
}

}  // namespace spillway
