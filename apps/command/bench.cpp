#include "command/bench.h"

#include <iostream>

#include "bench/sweep.h"
#include "report/escape.h"

namespace spillway::command {

void bench_sparse(const Options &options) {
    const std::vector<bench::NamedPattern> patterns =
        options.files.empty() ? bench::generated_patterns(options.layer.block) : bench::read_patterns(options.files);
    bench::prepare_folder(options.report_folder);
    std::vector<bench::Result> results;
    for (const bench::NamedPattern &named : patterns) {
        const bench::Problem problem(named, options.batch, options.layer);
        for (const sparse::Pass pass : bench::all_passes) {
            results.push_back(bench::measure(problem, pass, options.layout, options.threads, {}));
        }
    }
    std::cout << bench::table_of(results);
    bench::write_report(options.report_folder, results);
    std::cout << "\nWrote sparse.txt, sparse.json and sparse.svg to " << text::printable(options.report_folder) << '\n';
}

}  // namespace spillway::command
