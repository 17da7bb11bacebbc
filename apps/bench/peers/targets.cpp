#include "bench/peers/targets.h"

#include <cmath>
#include <iostream>
#include <map>

#include <spillway/runtime.h>

#include "report/table.h"
#include "workloads/patterns.h"

namespace spillway::bench {
namespace {

constexpr int usual_batch = 256;
constexpr Layout usual_layout = Layout::FeatureMajor;

bool is_ninety(const NamedPattern &named) {
    return std::abs(named.sparsity() - 0.9) < 0.02;
}

/** The three passes and a weight update, after which the next passes refresh their packed copies. */
class Step {
public:
    explicit Step(const Problem &given)
        : layer(given.w), problem(given), y(given.new_result(Pass::Forward, usual_layout)),
          dx(given.new_result(Pass::GradA, usual_layout)), operands{given.x(usual_layout).view(),
                                                                    given.dy(usual_layout).view(), y.view(), dx.view(),
                                                                    sparse::Matrix(given.w.pattern())} {}

    void run() {
        for (const Pass pass : all_passes) {
            operands.run(layer, pass);
        }
        layer.combine(layer.weights(), 1, operands.dw, -1e-6F);
    }

    void check() {
        const sparse::Matrix w = layer.weights();
        run();
        for (const Pass pass : all_passes) {
            if (operands.error(pass, w) > 1) {
                throw std::runtime_error("a step is wrong on " + problem.named.name);
            }
        }
    }

    void change_to(const sparse::Pattern &pattern) {
        layer.change_pattern(pattern);
        operands.dw = sparse::Matrix(pattern);
    }

private:
    sparse::Layer layer;
    const Problem &problem;
    Array y, dx;
    workloads::Operands operands;
};

class Targets {
public:
    Targets(const std::vector<Peer> &others, std::vector<Result> &races) : peers(others), results(races) {}

    void use_threads(int count) {
        threads = count;
        sparse::set_threads(count);
        for (const Peer &peer : peers) {
            peer.set_threads(count);
        }
    }

    void against_peers(const Problem &problem) {
        for (const Pass pass : all_passes) {
            if (problem.batch == 1 && pass != Pass::Forward) {
                continue;
            }
            const Result &result = results.emplace_back(measure(problem, pass, usual_layout, threads, peers));
            add(name_of(pass) + " at batch " + std::to_string(problem.batch), result.speedup());
            if (problem.batch > 1) {
                add("worst", result.speedup());
            }
            if (problem.batch == usual_batch && pass == Pass::Forward && threads == 1 && is_ninety(problem.named)) {
                const double dense_rate = result.gflops(dense_time(result)) / (1 - problem.named.sparsity());
                add("of peak", 100 * result.gflops(result.times.front()) / std::max(fma_peak(), dense_rate));
            }
        }
    }

    void blocks(const Problem &problem) {
        add("blocks", results.emplace_back(measure(problem, Pass::Forward, usual_layout, threads, peers)).speedup());
    }

    void planner(const Problem &problem) {
        for (const Pass pass : all_passes) {
            std::vector<Contender> plans = {enter_layer(problem, pass, usual_layout)};
            for (const sparse::Schedule schedule : sparse::Layer(problem.w).schedules(pass)) {
                plans.push_back(enter_layer(problem, pass, usual_layout, schedule));
                plans.back().name = "forced";
            }
            add(problem.batch == usual_batch ? "planner" : "planner at small batches",
                speed_ratio(problem, pass, plans));
        }
    }

    void layouts(const Problem &problem) {
        for (const Pass pass : all_passes) {
            std::vector<Contender> both = {enter_layer(problem, pass, Layout::BatchMajor),
                                           enter_layer(problem, pass, usual_layout)};
            both.back().name = "usual";
            const double ratio = speed_ratio(problem, pass, both);
            add("batch-major", ratio);
            add("batch-major " + name_of(pass), ratio);
        }
    }

    /** The speed of each pass on `other`, over that on `usual`, for each unit of work. */
    void compare(const std::string &name, const Problem &other, const Problem &usual, Layout layout) {
        for (const Pass pass : all_passes) {
            const std::array both = {enter_layer(other, pass, layout), enter_layer(usual, pass, layout)};
            const std::vector<double> seconds = time_in_turns({both[0].run, both[1].run});
            check(other, pass, both[0]);
            add(name, seconds[1] / usual.flops() / (seconds[0] / other.flops()));
        }
    }

    void scaling(const Problem &large, const Problem &usual) {
        compare("scaled speed", large, usual, usual_layout);
        for (const Pass pass : all_passes) {
            const auto bytes = [pass](const Problem &problem) {
                release_pools();
                const Contender layer = enter_layer(problem, pass, usual_layout);
                return static_cast<double>(layer.packed_bytes + release_pools()) / problem.flops();
            };
            add("scaled memory", bytes(large) / bytes(usual));
        }
    }

    void steps(const Problem &problem) {
        Step steady(problem);
        Step changing(problem);
        std::array patterns = {problem.w.pattern(), workloads::shuffled_pattern(problem.w.pattern(), 0.1, 1)};
        const auto change_and_step = [&] {
            std::swap(patterns[0], patterns[1]);
            changing.change_to(patterns[0]);
            changing.run();
        };
        std::vector<std::function<void()>> runs = {[&] { steady.run(); }, change_and_step};
        std::vector<Pass> dense_passes;
        for (const Pass pass : all_passes) {
            for (const Contender &way :
                 is_ninety(problem.named) ? peers.front().enter(problem, pass) : std::vector<Contender>()) {
                runs.push_back(way.run);
                dense_passes.push_back(pass);
            }
        }
        const std::vector<double> seconds = time_in_turns(runs);
        steady.check();
        changing.check();
        add("change", seconds[1] / seconds[0] - 1);
        std::array<double, 3> dense = {INFINITY, INFINITY, INFINITY};
        for (size_t i = 0; i < dense_passes.size(); i++) {
            double &best = dense.at(static_cast<size_t>(dense_passes[i]));
            best = std::min(best, seconds[2 + i]);
        }
        if (!dense_passes.empty()) {
            add("step", (dense[0] + dense[1] + dense[2]) / seconds[0]);
        }
    }

    std::vector<Measure> measures() {
        const auto least = [](const std::vector<double> &values) {
            return *std::min_element(values.begin(), values.end());
        };
        const auto most = [](const std::vector<double> &values) {
            return *std::max_element(values.begin(), values.end());
        };
        const auto slowest = [&](const std::vector<double> &speeds) { return 1 / least(speeds); };
        return {{"forward, over the best peer", summary("forward at batch 256"), 2},
                {"gradA, over the best peer", summary("gradA at batch 256"), 2},
                {"gradW, over the best peer", summary("gradW at batch 256"), 3},
                {"forward with blocks, over the best peer", summary("blocks"), 2.5},
                {"forward at batch 1, over the best peer", summary("forward at batch 1"), 1},
                {"the worst case at batch 32 or 256", summary("worst", least), 0.9},
                {"forward at 90% sparse, in % of the FMA peak", summary("of peak"), 45},
                {"batch-major over feature-major", summary("batch-major"), 0.85},
                {"a step at 90% sparse, over dense", summary("step"), 4},
                {"the planner's choice over the best forced", summary("planner"), 0.9},
                {"changing 10% of the pattern, in steps", summary("change"), 3, true},
                {"ten times the work: time for each unit", summary("scaled speed", slowest), 1.5, true},
                {"ten times the work: memory for each unit", summary("scaled memory", most), 1.5, true},
                {"the planner's choice at batch 1 and 32", summary("planner at small batches")},
                {"batch-major: forward", summary("batch-major forward")},
                {"batch-major: gradA", summary("batch-major gradA")},
                {"batch-major: gradW", summary("batch-major gradW")},
                {"float16 over float32", summary("float16")},
                {"bfloat16 over float32", summary("bfloat16")},
                {"batch 10,240 over 256, batch-major", summary("long batch")}};
    }

private:
    static const Time &dense_time(const Result &result) {
        return result.times.at(1);
    }

    static double speed_ratio(const Problem &problem, Pass pass, const std::vector<Contender> &contenders) {
        const std::vector<Time> times = race(problem, pass, contenders);
        return times.at(1).seconds / times.at(0).seconds;
    }

    void add(const std::string &name, double value) {
        samples[{name, threads}].push_back(value);
    }

    std::array<double, 2> summary(const std::string &name,
                                  const std::function<double(const std::vector<double> &)> &reduce = geometric_mean) {
        const auto on = [&](int count) {
            return samples[{name, count}].empty() ? NAN : reduce(samples[{name, count}]);
        };
        return {on(1), on(2)};
    }

    const std::vector<Peer> &peers;
    std::vector<Result> &results;
    int threads = 1;
    std::map<std::pair<std::string, int>, std::vector<double>> samples;
};

template<typename Action>
void on_one_and_two_threads(Targets &targets, const std::string &progress, Action action) {
    std::cerr << progress << '\n';
    for (const int threads : {1, 2}) {
        targets.use_threads(threads);
        action();
    }
}

void measure_pattern(Targets &targets, const NamedPattern &named) {
    for (const int batch : {usual_batch, 32, 1}) {
        const Problem problem(named, batch);
        on_one_and_two_threads(targets, "Against the peers, and under each plan", [&] {
            targets.against_peers(problem);
            targets.planner(problem);
        });
        if (batch != usual_batch) {
            continue;
        }
        on_one_and_two_threads(targets, "Whole steps, and batch-major", [&] {
            targets.steps(problem);
            if (named.sparsity() < 0.92) {
                targets.layouts(problem);
            }
        });
        for (const sparse::Type type : {sparse::Type::Float16, sparse::Type::BFloat16}) {
            const Problem narrow(named, batch, {sparse::Device::Cpu, type, {}});
            on_one_and_two_threads(targets, name_of(type),
                                   [&] { targets.compare(name_of(type), narrow, problem, usual_layout); });
        }
    }
}

NamedPattern generated(int rows, int columns, int block) {
    const std::string name = "generated_" + std::to_string(rows) + "x" + std::to_string(columns) + "_in_" +
                             std::to_string(block) + "x" + std::to_string(block);
    return {name, workloads::uneven_pattern(rows, columns, 0.1, 1, {block, block}, 0.5)};
}

void measure_generated(Targets &targets) {
    for (const int block : {4, 8, 16}) {
        for (const auto &[rows, columns] : {std::pair{512, 512}, {2048, 512}, {512, 2048}, {2048, 2048}}) {
            const Problem problem(generated(rows, columns, block), usual_batch,
                                  {sparse::Device::Cpu, sparse::Type::Float32, {block, block}});
            on_one_and_two_threads(targets, "Blocks", [&] { targets.blocks(problem); });
        }
    }
    const Problem usual(generated(2048, 512, 1), usual_batch);
    for (const Problem &large :
         {Problem(generated(6476, 1619, 1), usual_batch), Problem(usual.named, 10 * usual_batch)}) {
        on_one_and_two_threads(targets, "Ten times the work", [&] { targets.scaling(large, usual); });
    }
    const Problem long_batch(usual.named, 40 * usual_batch);
    on_one_and_two_threads(targets, "A long batch",
                           [&] { targets.compare("long batch", long_batch, usual, Layout::BatchMajor); });
}

}  // namespace

bool Measure::is_missed() const {
    // A target that no pattern could test has not been met.
    const auto misses = [&](double value) { return is_ceiling ? value > target : value < target; };
    return target > 0 && (std::isnan(values[0]) || misses(values[0]) || misses(values[1]));
}

std::vector<Measure> measure_targets(const std::vector<NamedPattern> &patterns, const std::vector<Peer> &peers,
                                     std::vector<Result> &results) {
    Targets targets(peers, results);
    for (const NamedPattern &named : patterns) {
        measure_pattern(targets, named);
    }
    measure_generated(targets);
    return targets.measures();
}

std::string table_of(const std::vector<Measure> &measures) {
    const auto cell = [](double value) { return std::isnan(value) ? "-" : text::with_decimals(value, 2); };
    std::vector<text::Row> rows = {{"measure", "1 thread", "2 threads", "target", ""}};
    for (const Measure &each : measures) {
        rows.push_back({each.name, cell(each.values[0]), cell(each.values[1]),
                        each.target > 0 ? (each.is_ceiling ? "at most " : "") + cell(each.target) : "",
                        each.is_missed()  ? "MISSED"
                        : each.target > 0 ? "met"
                                          : ""});
    }
    return text::aligned(rows, "lrrrl");
}

}  // namespace spillway::bench
