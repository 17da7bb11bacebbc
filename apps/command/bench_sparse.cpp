#include <iostream>

#include "bench/footprint.h"
#include "bench/layer_case.h"
#include "command/commands.h"
#include "report/text.h"

namespace spillway::command {

void bench_sparse(const Flags &options) {
    const std::vector<bench::NamedPattern> patterns =
        options.files.empty() ? bench::generated_patterns(options.layer.block) : bench::read_patterns(options.files);
    const std::string &folder = options.report_folder;
    bench::prepare_folder(folder);
    if (options.measures_memory) {
        bench::Report report = run_cases(footprint_cases(patterns, options.layer, folder));
        std::cout << write_footprint_report(folder, report) << "\nWrote memory.txt and memory.json to "
                  << text::printable(folder) << '\n';
        return report.require_success();
    }
    bench::require_device(options.layer.device);
    std::vector<bench::Case> cases;
    for (const bench::NamedPattern &named : patterns) {
        bench::LayerCase each{named, options.layer, options.batch, {options.layout}};
        each.threads = options.threads;
        each.has_forced = options.times_each_schedule || options.layer.device != sparse::Device::Cpu;
        cases.push_back(timing_of(each));
    }
    bench::Report report = run_cases(cases, bench::saving_layers_to(folder));
    if (const bench::LayerRows rows = bench::joined(report.lists["layer"]); !rows.empty()) {
        std::cout << bench::table_of(rows) << "\nWrote sparse.txt, sparse.json and sparse.svg to "
                  << text::printable(folder) << '\n';
    }
    report.require_success();
}

}  // namespace spillway::command
