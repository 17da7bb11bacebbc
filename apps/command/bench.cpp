#include "command/bench.h"

#include <iostream>

#include "bench/footprint.h"
#include "bench/sweep.h"
#include "report/escape.h"
#include "report/table.h"
#include "workloads/suite.h"

namespace spillway::command {

namespace {

/** The pool's figures over Heap's, for the pipelines on which both ran. */
std::string summary_of(const Comparison &comparison, const std::string &title) {
    std::vector<double> times;
    std::vector<double> bytes;
    std::vector<double> compiles;
    const Measurement *heap = nullptr;
    for (const Measurement &row : comparison.rows) {
        heap = row.variant == "Heap" ? &row : heap;
        if (row.variant == "pool" && heap != nullptr && row.problem.empty() && heap->problem.empty()) {
            times.push_back(row.seconds / heap->seconds);
            bytes.push_back(static_cast<double>(row.scratch_bytes) / static_cast<double>(heap->scratch_bytes));
            compiles.push_back(row.compile_seconds / heap->compile_seconds);
        }
    }
    std::vector<text::Row> lines = {{title, "geometric mean", "worst"}};
    for (const auto &[name, ratios] : {std::pair("time", times), {"scratch", bytes}, {"compile time", compiles}}) {
        if (!ratios.empty()) {
            lines.push_back({name, text::with_decimals(bench::geometric_mean(ratios), 3),
                             text::with_decimals(*std::max_element(ratios.begin(), ratios.end()), 3)});
        }
    }
    return times.empty() ? "" : "\n" + text::aligned(lines, "lrr");
}

/** A CPU's OpenCL device has so few slots that its bytes say little of a GPU's. */
text::Row bytes_on_an_h100(const std::string &name, const workloads::Workload &workload) {
    Halide::Func fused = workload.build({workloads::Schedule::Fused});
    Halide::Region whole;
    for (const int size : workload.sizes) {
        whole.emplace_back(0, size);
    }
    const MemoryPlan plan =
        explain(fused.set_estimates(whole), Halide::get_host_target().with_feature(Halide::Target::CUDA), Device());
    return {name, text::with_commas(plan.peak_bytes_at_root), text::with_commas(plan.peak_bytes_in_heap),
            text::with_commas(plan.peak_bytes)};
}

}  // namespace

void bench_schedules(const Options &options) {
    Halide::Target target = Halide::get_host_target();
    if (options.schedules_device != sparse::Device::Cpu) {
        target.set_feature(options.schedules_device == sparse::Device::Cuda ? Halide::Target::CUDA
                                                                            : Halide::Target::OpenCL);
    }
    // Halide would abort where the layer says that there is no driver.
    sparse::Layer(sparse::from_dense({}), {options.schedules_device, sparse::Type::Float32, {}}).wait();
    const int units = Device::query(target).compute_units;
    const std::optional<workloads::Workload> graph =
        options.graph.empty()
            ? std::nullopt
            : std::optional(workloads::graph_workload(bench::read_patterns({options.graph}).front().pattern));
    bench::prepare_folder(options.report_folder);
    Comparison all;
    Comparison even;
    Comparison ragged;
    std::vector<text::Row> plans = {{"bytes on an H100's plan", "compute_root", "Heap", "pool"}};
    for (const std::string &name : options.pipelines.empty() ? workloads::workload_names() : options.pipelines) {
        const workloads::Workload workload = name == "graph" && graph ? *graph : workloads::make_workload(name);
        CompareOptions settings{name};
        settings.progress = [&](const std::string &variant) { std::cerr << name << ", " << variant << '\n'; };
        const auto variants = workloads::variants_of(workload, target.has_gpu_feature(), units);
        const Comparison one = compare(workload.build({}), variants, workload.sizes, target, settings);
        for (Comparison *group : {&all, workload.is_ragged ? &ragged : &even}) {
            group->rows.insert(group->rows.end(), one.rows.begin(), one.rows.end());
        }
        if (target.has_gpu_feature()) {
            plans.push_back(bytes_on_an_h100(name, workload));
        }
        // After each pipeline, so that stopping a long run loses little.
        all.write(options.report_folder + "/schedules");
    }
    std::cout << "Each result that has a time equals the CPU's.\n\n"
              << all.table() << summary_of(even, "the pool over Heap") << summary_of(ragged, "the same, where ragged")
              << (plans.size() > 1 ? "\n" + text::aligned(plans, "lrrr") : "");
    std::cout << "\nWrote schedules.txt, schedules.json and schedules.svg to " << text::printable(options.report_folder)
              << '\n';
}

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
