#include "bench/race.h"

#include <map>
#include <sstream>
#include <thread>

#include <dlfcn.h>

#include "support/timing.h"

namespace spillway::bench {
namespace {

using sparse::Tensor;

/** A view would be copied to a GPU at every pass. */
Tensor tensor_of(const Array &array, const sparse::LayerOptions &options) {
    if (options.type == sparse::Type::Float32 && options.device == sparse::Device::Cpu) {
        return array.view();
    }
    Tensor copy(array.batch, array.features, options.type, array.layout);
    copy.assign(array.view().values());
    return copy;
}

/** Leaves out the ways that a short trial shows to be far behind another of the same name. */
std::vector<const Contender *> finalists_of(const std::vector<Contender> &contenders) {
    std::vector<double> trials;
    std::map<std::string, double> best;
    for (const Contender &contender : contenders) {
        trials.push_back(best_times({contender.run}, 3).front());
        double &least = best.emplace(contender.name, trials.back()).first->second;
        least = std::min(least, trials.back());
    }
    std::vector<const Contender *> finalists;
    for (size_t i = 0; i < contenders.size(); i++) {
        if (trials[i] <= 2 * best[contenders[i].name]) {
            finalists.push_back(&contenders[i]);
        }
    }
    return finalists;
}

}  // namespace

Peer load_peer(const std::string &path) {
    void *module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    void *function = module != nullptr ? dlsym(module, "spillway_peer") : nullptr;
    if (function == nullptr) {
        throw std::runtime_error(dlerror());
    }
    return *reinterpret_cast<const Peer *(*)()>(function)();
}

Contender enter_layer(const Problem &problem, Pass pass, Layout layout, sparse::Schedule forced) {
    struct State {
        sparse::Layer layer;
        Array memory;
        workloads::Operands operands;
    };
    const sparse::LayerOptions &options = problem.options;
    const Array memory = problem.new_result(pass, layout);
    const Tensor output = tensor_of(memory, options);
    const auto state =
        std::make_shared<State>(State{sparse::Layer(problem.w, options),
                                      memory,
                                      {tensor_of(problem.x(layout), options), tensor_of(problem.dy(layout), options),
                                       output, output, sparse::Matrix(problem.w.pattern())}});
    state->layer.force(pass, forced);
    const int repeats = options.device == sparse::Device::Cuda ? gpu_repeats : 1;
    const auto run = [state, pass, repeats] {
        for (int i = 0; i < repeats; i++) {
            state->operands.run(state->layer, pass);
        }
        state->layer.wait();
    };
    const auto result = [state, pass] { return state->operands.result(pass); };
    // The first run plans and packs.
    const double first = seconds_of(run);
    const double packing = std::max(first - seconds_of(run), 0.0);
    std::ostringstream way;
    way << state->layer.plan(pass, problem.batch, layout).schedule;
    return {our_name, way.str(), run, result, packing, state->layer.packed_bytes(), repeats};
}

void check(const Problem &problem, Pass pass, const Contender &contender) {
    const sparse::Type type = pass == Pass::GradW ? sparse::Type::Float32 : problem.options.type;
    // Rounding both operands and the result to bfloat16 costs that many times what a float32 sum may.
    const double allowed = contender.role == Role::DenseBFloat16 ? 3000 : 1;
    if (workloads::worst_error(problem.expected(pass), contender.result(), type) > allowed) {
        throw std::runtime_error(contender.name + " (" + contender.way + ") has the wrong " + name_of(pass) + " on " +
                                 problem.named.name);
    }
}

std::vector<double> time_in_turns(const std::vector<std::function<void()>> &runs) {
    constexpr int turns = 9;
    constexpr double burst_seconds = 2e-3;
    std::vector<double> best(runs.size(), std::numeric_limits<double>::infinity());
    for (int turn = 0; turn < turns; turn++) {
        for (size_t i = 0; i < runs.size(); i++) {
            // Long enough for the last one's idle threads to stop spinning.
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
            double spent = 0;
            for (int count = 0; count < 2 || spent < burst_seconds; count++) {
                const double seconds = seconds_of(runs[i]);
                best[i] = std::min(best[i], seconds);
                spent += seconds;
            }
        }
    }
    return best;
}

std::vector<Time> race(const Problem &problem, Pass pass, const std::vector<Contender> &contenders,
                       std::vector<std::string> *problems) {
    const std::vector<const Contender *> finalists = finalists_of(contenders);
    std::vector<std::function<void()>> runs(finalists.size());
    std::transform(finalists.begin(), finalists.end(), runs.begin(), [](const Contender *each) { return each->run; });
    const std::vector<double> seconds = time_in_turns(runs);
    std::vector<Time> times;
    for (size_t i = 0; i < finalists.size(); i++) {
        const Contender &contender = *finalists[i];
        try {
            check(problem, pass, contender);
        } catch (const std::runtime_error &error) {
            if (problems == nullptr || i == 0) {
                throw;
            }
            problems->emplace_back(error.what());
            continue;
        }
        const Time time{contender.name, contender.way, seconds[i] / contender.repeats, contender.packing_seconds,
                        contender.role};
        const auto rival =
            std::find_if(times.begin(), times.end(), [&](const Time &each) { return each.name == time.name; });
        if (rival == times.end()) {
            times.push_back(time);
        } else if (time.seconds < rival->seconds) {
            *rival = time;
        }
    }
    return times;
}

}  // namespace spillway::bench
