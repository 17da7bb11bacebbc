#include <iostream>

#include "bench/footprint.h"
#include "bench/sweep.h"
#include "command/bench.h"
#include "report/escape.h"

namespace spillway::command {

void bench_sparse(const Options &options) {
    const std::vector<bench::NamedPattern> patterns =
        options.files.empty() ? bench::generated_patterns(options.layer.block) : bench::read_patterns(options.files);
    bench::prepare_folder(options.report_folder);
    if (options.measures_memory) {
        std::cout << bench::report_footprint(patterns, options.layer, "/proc/self/exe", options.report_folder)
                  << "\nWrote memory.txt and memory.json to " << text::printable(options.report_folder) << '\n';
        return;
    }
    std::vector<bench::Result> results;
    for (const bench::NamedPattern &named : patterns) {
        const bench::Problem problem(named, options.batch, options.layer);
        for (const sparse::Pass pass : bench::all_passes) {
            results.push_back(
                bench::measure(problem, pass, options.layout, options.threads, {},
                               options.times_each_schedule || options.layer.device != sparse::Device::Cpu));
        }
    }
    std::cout << bench::table_of(results);
    bench::write_report(options.report_folder, results);
    std::cout << "\nWrote sparse.txt, sparse.json and sparse.svg to " << text::printable(options.report_folder) << '\n';
}

}  // namespace spillway::command
