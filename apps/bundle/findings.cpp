#include "bundle/findings.h"

#include "report/escape.h"
#include "report/measurement_json.h"
#include "report/table.h"
#include "support/output_file.h"

namespace spillway::bundle {
namespace {

std::string titled(const std::string &title, const std::vector<text::Row> &rows) {
    return rows.empty() ? "" : title + '\n' + text::aligned(rows, "ll") + '\n';
}

std::string titled(const std::string &title, const Comparison &comparison) {
    return comparison.rows.empty() ? "" : title + '\n' + comparison.table() + '\n';
}

/** A pipeline's variants may have run in different stages. */
Comparison grouped(Comparison comparison) {
    std::map<std::string, size_t> places;
    for (const Measurement &row : comparison.rows) {
        places.emplace(row.pipeline, places.size());
    }
    std::stable_sort(comparison.rows.begin(), comparison.rows.end(), [&](const Measurement &a, const Measurement &b) {
        return places.at(a.pipeline) < places.at(b.pipeline);
    });
    return comparison;
}

std::vector<text::Row> failures_of(const Findings &found) {
    std::vector<text::Row> rows;
    for (const auto *list : {&found.checks, &found.failed_rows}) {
        for (const Findings::Check &check : *list) {
            if (!check.problem.empty()) {
                rows.push_back({check.name, check.problem});
            }
        }
    }
    return rows;
}

}  // namespace

int Findings::failures() const {
    return static_cast<int>(failures_of(*this).size());
}

std::string Findings::summary() const {
    std::string heading;
    for (const std::string &peer : peers) {
        heading += text::printable(peer) + '\n';
    }
    std::vector<text::Row> left;
    left.reserve(not_run.size());
    for (const auto &[stage, names] : not_run) {
        left.push_back({stage, std::to_string(names.size())});
    }
    return heading + "Each result that has a time equals the CPU's. " + std::to_string(sanitized_checks) +
           " checks ran under compute-sanitizer.\n\n" + titled("Failed", failures_of(*this)) +
           titled("Cases that there was no time for; raise --seconds, or use --only", left) + layer.summary();
}

void Findings::write(const std::filesystem::path &output) const {
    text::Json listed = text::Json::array();
    std::vector<text::Row> rows;
    for (const Check &check : checks) {
        listed.push_back({{"name", check.name}, {"problem", check.problem}});
        rows.push_back({check.name, check.problem.empty() ? "equals the CPU's" : check.problem});
    }
    const Comparison pipelines = grouped(schedules);
    write_file(output / "report.txt", summary() + layer.tables() + titled("The tiers", tiers) +
                                          titled("The pipelines", pipelines) + titled("The checks", rows));
    write_file(output / "report.json", text::written({{"device", api},
                                                      {"peers", peers},
                                                      {"sanitized_checks", sanitized_checks},
                                                      {"checks", listed},
                                                      {"layer", layer.json()},
                                                      {"tiers", tiers.rows},
                                                      {"schedules", pipelines.rows},
                                                      {"not_run", not_run}}));
    write_file(output / "schedules.svg", pipelines.svg());
    layer.write_plots(output);
}

}  // namespace spillway::bundle
