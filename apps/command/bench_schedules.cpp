#include <iostream>

#include "bench/layer_case.h"
#include "command/commands.h"
#include "pipelines/suite.h"
#include "report/measurement_json.h"
#include "report/text.h"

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

/** The harness knows nothing of Halide, whose errors are not standard exceptions. */
std::function<void(const bench::Send &)> with_halides_errors(const std::function<void(const bench::Send &)> &work) {
    return [work](const bench::Send &send) {
        try {
            work(send);
        } catch (const Halide::Error &error) {
            throw std::runtime_error(error.what());
        }
    };
}

/** A CPU's OpenCL device has so few slots that its bytes say little of a GPU's. */
bench::Json bytes_on_an_h100(const std::string &name, const workloads::Workload &workload) {
    Halide::Func fused = workload.build({workloads::PipelineSchedule::Fused});
    const MemoryPlan plan = explain(fused.set_estimates(region_of(workload)),
                                    Halide::get_host_target().with_feature(Halide::Target::CUDA), Device());
    return {{"cells", text::Row{name, text::with_commas(plan.peak_bytes_at_root),
                                text::with_commas(plan.peak_bytes_in_heap), text::with_commas(plan.peak_bytes)}}};
}

/** Asked in another process, so that this one can still start cases. */
Device device_of(const Halide::Target &target) {
    Device device;
    const auto ask = [&](const bench::Send &send) {
        const Device found = Device::query(target);
        send({{"units", found.compute_units}, {"threads", found.threads_per_unit}});
    };
    const auto take = [&](const bench::Json &found) { device = {found.at("units"), found.at("threads")}; };
    const std::string problem = comparing::run_in_process(with_halides_errors(ask), take).problem;
    return problem.empty() ? device : throw std::runtime_error(problem);
}

/** `is_ragged` picks the pipelines of one kind. */
Comparison comparison_in(bench::Report &report, std::optional<bool> is_ragged = std::nullopt) {
    Comparison comparison;
    for (const bench::Json &row : report.lists["schedules"]) {
        if (!is_ragged || row.value("is_ragged", false) == *is_ragged) {
            comparison.rows.push_back(row);
        }
    }
    return comparison;
}

}  // namespace

void bench_schedules(const Flags &options) {
    Halide::Target target = Halide::get_host_target();
    if (options.schedules_device != sparse::Device::Cpu) {
        target.set_feature(options.schedules_device == sparse::Device::Cuda ? Halide::Target::CUDA
                                                                            : Halide::Target::OpenCL);
    }
    // Halide would abort where the layer says that there is no driver.
    bench::require_device(options.schedules_device);
    const Device device = device_of(target);
    const std::optional<workloads::Workload> graph =
        options.graph.empty()
            ? std::nullopt
            : std::optional(workloads::graph_workload(bench::read_patterns({options.graph}).front().pattern));
    bench::prepare_folder(options.report_folder);

    std::vector<bench::Case> cases;
    for (const std::string &name : options.pipelines.empty() ? workloads::workload_names() : options.pipelines) {
        const auto make = [&graph, name] { return name == "graph" && graph ? *graph : workloads::make_workload(name); };
        const auto race = [=](const bench::Send &send) {
            const workloads::Workload workload = make();
            CompareOptions settings{name};
            settings.progress = [&](const std::string &variant) { std::cerr << name << ", " << variant << '\n'; };
            const std::vector<ScheduleVariant> variants = variants_of(workload, target.has_gpu_feature(), device);
            for (const Measurement &measured :
                 compare(workload.build({}), variants, workload.sizes, target, settings).rows) {
                bench::Json row = measured;
                row["is_ragged"] = workload.is_ragged;
                send(row);
            }
        };
        cases.push_back({name, "schedules", with_halides_errors(race), "", "", Measurement{name, "all", ""}});
        if (target.has_gpu_feature()) {
            const auto plan = [=](const bench::Send &send) { send(bytes_on_an_h100(name, make())); };
            cases.push_back({name + ", on an H100's plan", "plans", with_halides_errors(plan)});
        }
    }
    const auto save = [&](bench::Report &so_far) { comparison_in(so_far).write(options.report_folder + "/schedules"); };
    bench::Report report = run_cases(cases, {0, "", save});

    std::vector<text::Row> plans = {{"bytes on an H100's plan", "compute_root", "Heap", "pool"}};
    for (const bench::Json &plan : report.lists["plans"]) {
        plans.push_back(plan.at("cells"));
    }
    std::cout << "Each result that has a time equals the CPU's.\n\n"
              << comparison_in(report).table() << summary_of(comparison_in(report, false), "the pool over Heap")
              << summary_of(comparison_in(report, true), "the same, where ragged")
              << (plans.size() > 1 ? "\n" + text::aligned(plans, "lrrr") : "")
              << "\nWrote schedules.txt, schedules.json and schedules.svg to " << text::printable(options.report_folder)
              << '\n';
}

}  // namespace spillway::command
