#include <iostream>

#include "bench/sweep.h"
#include "command/bench.h"
#include "command/child.h"
#include "report/escape.h"
#include "report/measurement_json.h"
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
    const MemoryPlan plan = explain(fused.set_estimates(region_of(workload)),
                                    Halide::get_host_target().with_feature(Halide::Target::CUDA), Device());
    return {name, text::with_commas(plan.peak_bytes_at_root), text::with_commas(plan.peak_bytes_in_heap),
            text::with_commas(plan.peak_bytes)};
}

/** On CUDA, one variant's bad address fails every later run of the process, so their rows would be unfair. */
void require_working_device(const Halide::Target &target) {
    if (target.has_gpu_feature()) {
        const Halide::Var x;
        Halide::Func probe;
        probe(x) = x;
        probe.gpu_blocks(x).realize({1}, target);
    }
}

/** Runs one pipeline's variants in other processes, so that a crash costs only its own row. */
class Contest {
public:
    Contest(std::string pipeline, workloads::Workload chosen, const Halide::Target &where, const Device &device)
        : name(std::move(pipeline)), workload(std::move(chosen)), target(where),
          variants(workloads::variants_of(workload, target.has_gpu_feature(), device)) {}

    /** Appends a line to `notes` if the variants could not take turns. */
    std::vector<Measurement> run(std::string &notes) const {
        try {
            return in_child([&] {
                std::vector<Measurement> rows = rows_of(variants);
                require_working_device(target);
                return rows;
            });
        } catch (const std::runtime_error &error) {
            notes += name + "'s variants ran one by one, since together they failed (" + line_of(error) + ").\n";
        }
        std::vector<Measurement> rows;
        for (const ScheduleVariant &variant : variants) {
            try {
                rows.push_back(in_child([&] { return rows_of({variant}).front(); }));
            } catch (const std::runtime_error &error) {
                rows.push_back({name, variant.name, line_of(error)});
            }
        }
        return rows;
    }

    text::Row plan() const {
        try {
            return in_child([&] { return bytes_on_an_h100(name, workload); });
        } catch (const std::runtime_error &error) {
            return {name, line_of(error)};
        }
    }

private:
    static std::string line_of(const std::runtime_error &error) {
        std::string line = error.what();
        std::replace(line.begin(), line.end(), '\n', ' ');
        return text::printable(line);
    }

    std::vector<Measurement> rows_of(const std::vector<ScheduleVariant> &chosen) const {
        CompareOptions settings{name};
        settings.progress = [&](const std::string &variant) { std::cerr << name + ", " + variant + '\n'; };
        return compare(workload.build({}), chosen, workload.sizes, target, settings).rows;
    }

    std::string name;
    workloads::Workload workload;
    Halide::Target target;
    std::vector<ScheduleVariant> variants;
};

}  // namespace

void bench_schedules(const Options &options) {
    Halide::Target target = Halide::get_host_target();
    if (options.schedules_device != sparse::Device::Cpu) {
        target.set_feature(options.schedules_device == sparse::Device::Cuda ? Halide::Target::CUDA
                                                                            : Halide::Target::OpenCL);
    }
    const std::vector<int> limits = in_child([&] {
        // Halide would abort where the layer says that there is no driver.
        sparse::Layer(sparse::from_dense({}), {options.schedules_device, sparse::Type::Float32, {}}).wait();
        const Device found = Device::query(target);
        return std::vector{found.compute_units, found.threads_per_unit};
    });
    const Device device{limits.at(0), limits.at(1)};
    const std::optional<workloads::Workload> graph =
        options.graph.empty()
            ? std::nullopt
            : std::optional(workloads::graph_workload(bench::read_patterns({options.graph}).front().pattern));
    bench::prepare_folder(options.report_folder);
    Comparison all;
    Comparison even;
    Comparison ragged;
    std::string notes;
    std::vector<text::Row> plans = {{"bytes on an H100's plan", "compute_root", "Heap", "pool"}};
    for (const std::string &name : options.pipelines.empty() ? workloads::workload_names() : options.pipelines) {
        const workloads::Workload workload = name == "graph" && graph ? *graph : workloads::make_workload(name);
        const Contest contest(name, workload, target, device);
        const std::vector<Measurement> rows = contest.run(notes);
        for (Comparison *group : {&all, workload.is_ragged ? &ragged : &even}) {
            group->rows.insert(group->rows.end(), rows.begin(), rows.end());
        }
        if (target.has_gpu_feature()) {
            plans.push_back(contest.plan());
        }
        // After each pipeline, so that stopping a long run loses little.
        all.write(options.report_folder + "/schedules");
    }
    std::cout << "Each result that has a time equals the CPU's.\n"
              << notes << '\n'
              << all.table() << summary_of(even, "the pool over Heap") << summary_of(ragged, "the same, where ragged")
              << (plans.size() > 1 ? "\n" + text::aligned(plans, "lrrr") : "");
    std::cout << "\nWrote schedules.txt, schedules.json and schedules.svg to " << text::printable(options.report_folder)
              << '\n';
}

}  // namespace spillway::command
