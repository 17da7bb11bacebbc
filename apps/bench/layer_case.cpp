#include "bench/layer_case.h"

#include <cmath>
#include <sstream>

#include <spillway/sparse/frozen.h>

#include "support/timing.h"
#include "workloads/patterns.h"

namespace spillway::bench {
namespace {

using sparse::Schedule;
using sparse::Tensor;

std::vector<Pass> passes_of(Step step) {
    return step <= Step::GradW      ? std::vector{all_passes.at(static_cast<size_t>(step))}
           : step == Step::Backward ? std::vector{Pass::GradA, Pass::GradW}
           : step == Step::Frozen   ? std::vector{Pass::Forward}
                                    : std::vector(all_passes.begin(), all_passes.end());
}

/** The layer, through its public API, with the operands of one step. */
class OurEntry {
public:
    OurEntry(const Problem &chosen, Step its_step, Layout its_layout, Schedule forced)
        : problem(chosen), step(its_step), layout(its_layout),
          layer(problem.w, problem.options), operands{tensor_of(problem.x(layout)),
                                                      tensor_of(problem.dy(layout)),
                                                      blank(Pass::Forward),
                                                      blank(Pass::GradA),
                                                      {problem.w.pattern(),
                                                       std::vector<float>(problem.w.values().size(), NAN)}},
          other_pattern(workloads::shuffled_pattern(problem.w.pattern(), step == Step::Changing ? 0.1 : 0, 1)) {
        if (step == Step::Frozen) {
            frozen = sparse::FrozenLayer(problem.w, problem.options).forced(forced);
        } else {
            layer.force(passes_of(step).front(), forced);
        }
    }

    void run(int repeats) {
        for (int i = 0; i < repeats; i++) {
            launch();
        }
        layer.wait();
    }

    bool is_right() const {
        const std::vector<Pass> passes = passes_of(step);
        return std::all_of(passes.begin(), passes.end(), [&](Pass pass) {
            const sparse::Type type = pass == Pass::GradW ? sparse::Type::Float32 : problem.options.type;
            return (step == Step::Changing ? operands.error(pass, layer.weights())
                                           : worst_error(problem.expected(pass), operands.result(pass), type)) <= 1;
        });
    }

    /** The schedules that it runs, and the bytes of their packed copies and scratch. */
    std::pair<std::string, int64_t> plans() const {
        std::string names;
        int64_t bytes = 0;
        for (const Pass pass : passes_of(step)) {
            const sparse::Plan plan = layer.plan(pass, problem.batch, layout);
            names += (names.empty() ? "" : " + ") + name_of(plan.schedule);
            bytes += plan.packed_bytes + plan.scratch_bytes;
        }
        return {names, bytes};
    }

private:
    /** On a CPU it reads the very arrays that its peers do. A view would be copied to a GPU at every pass. */
    Tensor tensor_of(const Array &array) const {
        if (problem.options.type == sparse::Type::Float32 && problem.options.device == sparse::Device::Cpu) {
            return array.view();
        }
        Tensor copy(array.batch, array.features, problem.options.type, layout);
        copy.assign(array.view().values());
        return copy;
    }

    /** Full of NaN, so that an output which is never written is wrong. */
    Tensor blank(Pass pass) const {
        const int features = pass == Pass::Forward ? layer.outputs() : layer.inputs();
        Tensor result(problem.batch, features, problem.options.type, layout);
        result.assign(std::vector<float>(static_cast<size_t>(problem.batch) * static_cast<size_t>(features), NAN));
        return result;
    }

    void launch() {
        if (frozen) {
            return frozen->forward(operands.x, operands.y);
        }
        if (step <= Step::GradW) {
            return operands.run(layer, all_passes.at(static_cast<size_t>(step)));
        }
        if (step == Step::Changing) {
            layer.change_pattern(std::exchange(other_pattern, layer.weights().pattern()));
            operands.dw = sparse::Matrix(layer.weights().pattern());
        }
        if (step != Step::Backward) {
            layer.forward(operands.x, operands.y);
        }
        layer.backward(operands.x, operands.dy, operands.dx, operands.dw);
        if (step != Step::Backward) {
            // It is too small to change the right answers, but W is packed again all the same.
            layer.combine(layer.weights(), 1, operands.dw, -1e-20F);
        }
    }

    const Problem &problem;
    Step step;
    Layout layout;
    sparse::Layer layer;
    std::optional<sparse::FrozenLayer> frozen;
    workloads::Operands operands;
    sparse::Pattern other_pattern;
};

std::vector<Schedule> schedules_of(const Problem &problem, Step step) {
    return step == Step::Frozen  ? sparse::FrozenLayer(problem.w, problem.options).schedules(problem.options.type)
           : step <= Step::GradW ? sparse::Layer(problem.w, problem.options).schedules(passes_of(step).front())
                                 : std::vector<Schedule>();
}

class LayerTiming {
public:
    explicit LayerTiming(const LayerCase &chosen) : each(chosen), problem(each.named, each.batch, each.options) {
        sparse::set_threads(each.threads);
        for (const std::string &module : each.peers) {
            peers.emplace_back(load_peer(module)).set_threads(each.threads);
        }
    }

    void run(const Send &send) {
        for (const Step step : each.steps) {
            for (const Layout layout : each.layouts) {
                std::string failure;
                try {
                    found[{step, layout}] = race_at(step, layout, failure);
                } catch (const std::runtime_error &error) {
                    failure = entering + error.what();
                }
                wrong += failure.empty() ? "" : (wrong.empty() ? "in " : "; in ") + (name_of(step) + (", " + failure));
            }
            for (const Layout layout : each.layouts) {
                send(row_of(step, layout));
            }
        }
        if (!wrong.empty()) {
            throw std::runtime_error(wrong);
        }
    }

private:
    Contender enter_ours(Step step, Layout layout, Schedule forced) {
        entering = name_of(forced) + ": ";
        const auto entry = std::make_shared<OurEntry>(problem, step, layout, forced);
        const int repeats = each.options.device == sparse::Device::Cuda ? gpu_repeats : 1;
        const auto run = [entry, repeats] { entry->run(repeats); };
        // The first run plans and packs.
        const double first = seconds_of(run);
        const double packing = std::max(first - seconds_of(run), 0.0);
        entering.clear();
        const auto [way, bytes] = entry->plans();
        const bool is_planned = forced == Schedule::Automatic;
        planned_bytes.emplace(std::pair(step, layout), bytes);
        return {is_planned ? "Spillway" : "Spillway: " + way,
                way,
                run,
                {},
                packing,
                repeats,
                is_planned ? Role::Planned : Role::Forced,
                [entry] { return entry->is_right(); }};
    }

    Times race_at(Step step, Layout layout, std::string &failure) {
        const std::vector<Pass> passes = passes_of(step);
        std::vector<Contender> contenders;
        if (each.has_planned) {
            contenders.push_back(enter_ours(step, layout, Schedule::Automatic));
        }
        for (const Schedule schedule : each.has_forced ? schedules_of(problem, step) : std::vector<Schedule>()) {
            contenders.push_back(enter_ours(step, layout, schedule));
        }
        for (const Peer &peer : step <= Step::GradW ? peers : std::vector<Peer>()) {
            const std::vector<Contender> ways = peer.enter(problem, passes.front(), layout);
            contenders.insert(contenders.end(), ways.begin(), ways.end());
        }
        Times times = race(problem, passes.front(), contenders, failure);
        // No peer has one call for several passes.
        std::map<std::string, std::pair<Time, size_t>> sums;
        for (const Pass pass : step > Step::GradW ? passes : std::vector<Pass>()) {
            for (const Time &time : found[{static_cast<Step>(pass), layout}]) {
                auto &[sum, count] = sums.try_emplace(time.name, Time{time.name, "", 0, 0, time.role}, 0).first->second;
                sum = {sum.name, sum.way + (count > 0 ? " + " : "") + time.way, sum.seconds + time.seconds,
                       sum.packing_seconds + time.packing_seconds, sum.role};
                if (++count == passes.size() && time.role > Role::Forced) {
                    times.push_back(sum);
                }
            }
        }
        return times;
    }

    Times at_their_best(Step step, Layout ours) {
        Times best;
        for (const Layout layout : each.layouts) {
            for (Time time : found[{step, layout}]) {
                time.way += std::string(", ") + name_of(layout);
                keep_if_fastest(best, time);
                if (layout == ours && (time.role == Role::Sparse || time.role == Role::Sparse16Bit)) {
                    time.name += ", same layout";
                    best.push_back(time);
                }
            }
        }
        return best;
    }

    Json row_of(Step step, Layout layout) {
        const sparse::Pattern &pattern = each.named.pattern;
        const double flops = 2.0 * pattern.nonzeros() * each.batch * static_cast<double>(passes_of(step).size());
        Json times = Json::array();
        for (const Time &time : each.peers_choose_layout ? at_their_best(step, layout) : found[{step, layout}]) {
            times.push_back({{"name", time.name},
                             {"way", time.way},
                             {"role", time.role},
                             {"seconds", time.seconds},
                             {"gflops", flops / time.seconds * 1e-9},
                             {"packing_seconds", time.packing_seconds}});
            if (time.role == Role::Planned) {
                times.back()["bytes"] = planned_bytes[{step, layout}];
            }
        }
        return {{"pattern", each.named.name},
                {"group", each.group},
                {"rows", pattern.rows()},
                {"columns", pattern.columns()},
                {"nonzeros", pattern.nonzeros()},
                {"block", {each.options.block.rows, each.options.block.columns}},
                {"type", name_of(each.options.type)},
                {"layout", name_of(layout)},
                {"batch", each.batch},
                {"threads", each.threads},
                {"pass", name_of(step)},
                {"times", times}};
    }

    const LayerCase &each;
    const Problem problem;
    std::vector<Peer> peers;
    std::map<std::pair<Step, Layout>, Times> found;
    std::map<std::pair<Step, Layout>, int64_t> planned_bytes;
    std::string wrong;
    /** Names the schedule that is having its first run, for an error. */
    std::string entering;
};

}  // namespace

const char *name_of(Step step) {
    return std::array{"forward", "gradA", "gradW", "backward", "training", "changing", "frozen"}.at(
        static_cast<size_t>(step));
}

std::string name_of(Schedule schedule) {
    std::ostringstream name;
    name << schedule;
    return name.str();
}

void require_device(sparse::Device device, const comparing::ProcessOptions &options) {
    const auto open = [&](const Send &) {
        sparse::Layer(sparse::from_dense({1, 1, {1}}), {device, sparse::Type::Float32, {}}).wait();
    };
    if (const std::string problem = comparing::run_in_process(open, {}, options).problem; !problem.empty()) {
        throw std::runtime_error(problem);
    }
}

Case timing_of(const LayerCase &each, const std::string &entrant) {
    const std::string layout = each.layouts.size() == 1 ? name_of(each.layouts.front()) : "both layouts";
    return {entrant + ", " + name_of(each.options.type) + ", " + layout + ", batch " + std::to_string(each.batch) +
                ", " + each.named.name,
            "layer", [each](const Send &send) { LayerTiming(each).run(send); }};
}

void check(const LayerCase &each, Schedule schedule) {
    const Problem problem(each.named, each.batch, each.options);
    for (const Step step : each.steps) {
        const std::vector<Schedule> offered = schedules_of(problem, step);
        if (schedule != Schedule::Automatic && std::count(offered.begin(), offered.end(), schedule) == 0) {
            continue;
        }
        for (const Layout layout : each.layouts) {
            OurEntry entry(problem, step, layout, schedule);
            entry.run(1);
            if (!entry.is_right()) {
                throw std::runtime_error("wrong on " + timing_of(each, name_of(layout)).name);
            }
        }
    }
}

}  // namespace spillway::bench
