#include "bundle/cases.h"

#include <set>

#include "bench/layer_case.h"
#include "report/measurement_json.h"
#include "report/text.h"
#include "support/output_file.h"

namespace spillway::bundle {
namespace {

using bench::Json;

std::string titled(const std::string &title, const std::vector<text::Row> &rows) {
    return rows.empty() ? "" : title + '\n' + text::aligned(rows, "ll") + '\n';
}

std::string titled(const std::string &title, const Comparison &comparison) {
    return comparison.rows.empty() ? "" : title + '\n' + comparison.table() + '\n';
}

/** A pipeline's variants may have run in different stages. */
Comparison by_pipeline(const std::vector<Json> &rows) {
    Comparison comparison;
    for (const Json &row : rows) {
        const auto last = std::find_if(comparison.rows.rbegin(), comparison.rows.rend(),
                                       [&](const Measurement &each) { return row.at("pipeline") == each.pipeline; });
        comparison.rows.insert(last == comparison.rows.rend() ? comparison.rows.end() : last.base(),
                               row.get<Measurement>());
    }
    return comparison;
}

std::string table_of_language_model(const std::vector<Json> &rows) {
    std::vector<text::Row> lines = {
        {"in PyTorch, bfloat16", "runs by", "sparsity", "tokens", "dense (us)", "sparse (us)", "speed-up"}};
    for (const Json &row : rows) {
        const double dense = row.at("dense_seconds");
        const double sparse = row.at("sparse_seconds");
        lines.push_back({row.at("name"), row.at("route"), row.at("sparsity").dump(), row.at("tokens").dump(),
                         text::with_decimals(dense * 1e6, 1), text::with_decimals(sparse * 1e6, 1),
                         text::with_decimals(dense / sparse, 2)});
    }
    return rows.empty() ? "" : text::aligned(lines, "llrrrrr") + '\n';
}

}  // namespace

std::string write_report(const std::filesystem::path &output, const std::string &api, bench::Report &report) {
    std::set<std::string> peers;
    std::string summary;
    for (const Json &row : report.lists["peers"]) {
        summary += peers.insert(row.at("peer").get<std::string>()).second ? text::printable(row.at("peer")) + '\n' : "";
    }
    int sanitized = 0;
    std::vector<text::Row> checks;
    for (const Json &check : report.lists["checks"]) {
        const std::string problem = check.at("problem");
        checks.push_back({check.at("name"), problem.empty() ? "equals the CPU's" : problem});
        sanitized += checks.back().front().find("under compute-sanitizer") != std::string::npos ? 1 : 0;
    }
    auto not_run = report.not_run;
    for (const Json &probe : report.lists["unavailable"]) {
        not_run[probe.at("stage")] = {"all, since it does not work here: " + probe.at("problem").get<std::string>()};
    }
    std::vector<text::Row> failures;
    std::vector<text::Row> left;
    left.reserve(not_run.size());
    for (const auto &[name, problem] : report.failures) {
        failures.push_back({name, problem});
    }
    for (const auto &[stage, names] : not_run) {
        left.push_back({stage, names.size() == 1 ? names.front() : std::to_string(names.size()) + " cases"});
    }

    const bench::LayerRows layer = bench::joined(report.lists["layer"]);
    Json by_step = Json::object();
    std::map<std::string, bench::LayerRows> plotted;
    for (const Json &row : layer) {
        by_step[row.at("pass").get<std::string>()].push_back(row);
        if (row.at("type") == "float32" && row.at("batch") == 256 && row.at("pass") != "backward") {
            plotted[row.at("pass")].push_back(row);
        }
    }
    for (const auto &[pass, rows] : plotted) {
        bench::prepare_folder(output / pass);
        bench::write_layer_report(output / pass, rows);
    }

    summary += "Each result that has a time has been checked. " + std::to_string(sanitized) +
               " checks ran under compute-sanitizer.\n\n" + titled("Failed", failures) +
               titled("Not run; raise --seconds, or use --only with another --output", left) +
               (layer.empty() ? "" : bench::summary_of(layer) + '\n') +
               table_of_language_model(report.lists["language_model"]);
    const Comparison tiers = by_pipeline(report.lists["tiers"]);
    const Comparison pipelines = by_pipeline(report.lists["schedules"]);
    write_file(output / "report.txt", summary + (layer.empty() ? "" : bench::table_of(layer) + '\n') +
                                          titled("The tiers", tiers) + titled("The pipelines", pipelines) +
                                          titled("The checks", checks));
    write_file(output / "report.json", text::written({{"device", api},
                                                      {"peers", peers},
                                                      {"sanitized_checks", sanitized},
                                                      {"checks", report.lists["checks"]},
                                                      {"layer", by_step},
                                                      {"language_model", report.lists["language_model"]},
                                                      {"tiers", tiers.rows},
                                                      {"schedules", pipelines.rows},
                                                      {"not_run", not_run}}));
    write_file(output / "schedules.svg", pipelines.svg());
    return summary;
}

}  // namespace spillway::bundle
