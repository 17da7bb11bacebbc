#include "bench/peers/targets.h"

#include <cmath>
#include <iostream>
#include <map>

#include <spillway/runtime.h>

#include "bench/peers/peer.h"
#include "report/table.h"
#include "workloads/patterns.h"

namespace spillway::bench {
namespace {

constexpr int usual_batch = 256;
constexpr Layout usual_layout = Layout::BatchMajor;
/** A shorter pass is not expected to repay a second thread. */
constexpr double long_pass_seconds = 200e-6;

std::string at_batch(const std::string &name, int batch) {
    return name + " at batch " + std::to_string(batch);
}

bool is_ninety(const NamedPattern &named) {
    return std::abs(named.sparsity() - 0.9) < 0.02;
}

/** Both passes and a weight update, after which the next passes refresh their packed copies. */
class Step {
public:
    explicit Step(const Problem &given)
        : layer(given.w), problem(given), y(given.new_result(Pass::Forward, usual_layout)),
          dx(given.new_result(Pass::GradA, usual_layout)), operands{given.x(usual_layout).view(),
                                                                    given.dy(usual_layout).view(), y.view(), dx.view(),
                                                                    sparse::Matrix(given.w.pattern())} {}

    void run() {
        operands.run(layer, Pass::Forward);
        layer.backward(operands.x, operands.dy, operands.dx, operands.dw);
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
        for (const Layout layout : {usual_layout, Layout::FeatureMajor}) {
            for (const Pass pass : all_passes) {
                const Result &result = results.emplace_back(measure(problem, pass, layout, threads, peers));
                add(name_of(pass) + ", " + name_of(layout), result.speedup());
                add("worst", result.speedup());
                if (layout == usual_layout && pass == Pass::Forward) {
                    add_over_dense(result);
                }
            }
        }
    }

    void against_dense(const Problem &problem) {
        add_over_dense(results.emplace_back(measure(problem, Pass::Forward, usual_layout, threads, peers)));
    }

    void against_mkl(const Problem &problem) {
        for (const Pass pass : {Pass::Forward, Pass::GradA}) {
            const Result &result = results.emplace_back(measure(problem, pass, Layout::FeatureMajor, threads, peers));
            for (const Time &time : result.times) {
                if (time.name == mkl_name) {
                    add("over MKL", time.seconds / result.times.front().seconds);
                }
            }
        }
    }

    void second_thread(const Problem &problem) {
        for (const Pass pass : all_passes) {
            const auto on = [&](int count) {
                sparse::set_threads(count);
                return [count, layer = enter_layer(problem, pass, usual_layout)] {
                    sparse::set_threads(count);
                    layer.run();
                };
            };
            const std::vector<double> seconds = time_in_turns({on(1), on(2)});
            if (seconds[0] >= long_pass_seconds) {
                add("second thread", seconds[0] / seconds[1]);
            }
        }
        sparse::set_threads(threads);
    }

    void blocks(const Problem &problem) {
        add("blocks",
            results.emplace_back(measure(problem, Pass::Forward, Layout::FeatureMajor, threads, peers)).speedup());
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

    /** The speed of each pass on `other`, over that on `usual`, for each unit of work. */
    void compare(const std::string &name, const Problem &other, const Problem &usual) {
        for (const Pass pass : all_passes) {
            const std::array both = {enter_layer(other, pass, usual_layout), enter_layer(usual, pass, usual_layout)};
            const std::vector<double> seconds = time_in_turns({both[0].run, both[1].run});
            check(other, pass, both[0]);
            add(name, seconds[1] / usual.flops() / (seconds[0] / other.flops()));
        }
    }

    void scaling(const Problem &large, const Problem &usual) {
        compare("scaled speed", large, usual);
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
            for (const Peer &peer : is_ninety(problem.named) ? peers : std::vector<Peer>()) {
                for (const Contender &way : peer.enter(problem, pass, usual_layout)) {
                    if (way.role == Role::Dense) {
                        runs.push_back(way.run);
                        dense_passes.push_back(pass);
                    }
                }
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
        std::vector<Measure> found;
        for (const Layout layout : {usual_layout, Layout::FeatureMajor}) {
            for (const Pass pass : all_passes) {
                const std::string name = name_of(pass) + ", " + name_of(layout);
                found.push_back({name + ", over the best peer", summary(name),
                                 pass == Pass::GradW      ? 1.4
                                 : layout == usual_layout ? 1.5
                                                          : 1.2});
            }
        }
        const std::vector<Measure> others = {
            {"the worst of those", summary("worst", least), 0.8},
            {"forward at any batch, over dense float32, at worst", summary("over dense", least), 0.9},
            {"batch 32, feature-major, over MKL, at worst", summary("over MKL", least), 1},
            {"float16 over float32, at the worst batch", at_worst_batch(sparse::Type::Float16), 0.9},
            {"bfloat16 over float32, at the worst batch", at_worst_batch(sparse::Type::BFloat16), 0.9},
            {"two threads over one, on long passes", summary("second thread"), 1.7},
            {"the planner's choice over the best forced", summary("planner"), 0.9},
            {"changing 10% of the pattern, in steps", summary("change"), 3, true},
            {"ten times the work: time for each unit", summary("scaled speed", slowest), 1.5, true},
            {"ten times the work: memory for each unit", summary("scaled memory", most), 1.5, true},
            {"two threads over one, at worst", summary("second thread", least)},
            {"the planner's choice at batch 1 and 32", summary("planner at small batches")},
            {"a step at 90% sparse, over dense", summary("step")},
            {"forward with blocks, over the best peer", summary("blocks")},
            {"batch 10,240 over 256", summary("long batch")}};
        found.insert(found.end(), others.begin(), others.end());
        for (const int batch : model_batches) {
            found.push_back({at_batch("forward over dense float32", batch), summary(at_batch("over dense", batch))});
        }
        return found;
    }

private:
    void add_over_dense(const Result &result) {
        const double speedup = result.best_of(Role::Dense)->seconds / result.times.front().seconds;
        add(at_batch("over dense", result.batch), speedup);
        if (threads == 1) {
            add("over dense", speedup);
        }
    }

    std::array<double, 2> at_worst_batch(sparse::Type type) {
        double worst = INFINITY;
        for (const int batch : model_batches) {
            worst = std::min(worst, summary(at_batch(name_of(type), batch))[0]);
        }
        return {worst, NAN};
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
    const Problem usual(named, usual_batch);
    on_one_and_two_threads(targets, "Against the peers, and in whole steps", [&] {
        targets.against_peers(usual);
        targets.steps(usual);
    });
    for (const int batch : model_batches) {
        const Problem problem(named, batch);
        targets.use_threads(1);
        if (batch != usual_batch) {
            targets.against_dense(problem);
        }
        for (const sparse::Type type : {sparse::Type::Float16, sparse::Type::BFloat16}) {
            targets.compare(at_batch(name_of(type), batch), Problem(named, batch, {sparse::Device::Cpu, type, {}}),
                            problem);
        }
        if (batch == 32) {
            targets.against_mkl(problem);
        }
        if (batch == 32 || batch == usual_batch) {
            targets.second_thread(problem);
        }
        if (batch == 1 || batch == 32 || batch == usual_batch) {
            on_one_and_two_threads(targets, "Under each plan", [&] { targets.planner(problem); });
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
    on_one_and_two_threads(targets, "A long batch", [&] { targets.compare("long batch", long_batch, usual); });
    targets.use_threads(1);
    targets.second_thread(long_batch);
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
