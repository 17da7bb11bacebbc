#include <spillway/comparison.h>

#include <algorithm>

#include "report/files.h"
#include "report/measurement_json.h"
#include "report/plot.h"
#include "report/text.h"

namespace spillway {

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
    return text::written({{"rows", rows}});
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
    text::write_report(prefix, table(), json(), svg());
}

}  // namespace spillway
