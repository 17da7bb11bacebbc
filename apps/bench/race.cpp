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

/** A layer, and the operands of some passes, of which only the first may give activations. */
struct LayerEntry {
    LayerEntry(const Problem &chosen, Layout order, std::vector<Pass> all)
        : problem(chosen), layout(order), passes(std::move(all)), layer(problem.w, problem.options),
          memory(problem.new_result(passes.front(), layout)),
          output(tensor_of(memory, problem.options)), operands{tensor_of(problem.x(layout), problem.options),
                                                               tensor_of(problem.dy(layout), problem.options), output,
                                                               output, sparse::Matrix(problem.w.pattern())} {}

    const Problem &problem;
    Layout layout;
    std::vector<Pass> passes;
    sparse::Layer layer;
    Array memory;
    Tensor output;
    workloads::Operands operands;
};

Contender contender_of(const std::shared_ptr<LayerEntry> &entry, Pass checked,
                       const std::function<void(LayerEntry &)> &launch) {
    const int repeats = entry->problem.options.device == sparse::Device::Cuda ? gpu_repeats : 1;
    const auto run = [entry, launch, repeats] {
        for (int i = 0; i < repeats; i++) {
            launch(*entry);
        }
        entry->layer.wait();
    };
    const auto result = [entry, checked] { return entry->operands.result(checked); };
    // The first run plans and packs.
    const double first = seconds_of(run);
    const double packing = std::max(first - seconds_of(run), 0.0);
    std::ostringstream way;
    for (const Pass pass : entry->passes) {
        way << (pass == entry->passes.front() ? "" : " + ")
            << entry->layer.plan(pass, entry->problem.batch, entry->layout).schedule;
    }
    return {our_name, way.str(), run, result, packing, entry->layer.packed_bytes(), repeats};
}

/** What a term loses when both of its operands and its sum are rounded. */
double rounding_of(Role role) {
    if (role == Role::Sparse || role == Role::Dense) {
        return 0;
    }
    // TF32 may cut its 10 bits short where float16 rounds them.
    return role == Role::DenseTf32 || role == Role::DenseFloat16 ? 3 * 0x1p-10 : 3 * 0x1p-8;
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

const Time *time_of(const std::vector<Time> &times, const std::string &name) {
    const auto found = std::find_if(times.begin(), times.end(), [&](const Time &time) { return time.name == name; });
    return found == times.end() ? nullptr : &*found;
}

void keep_if_fastest(std::vector<Time> &times, const Time &time) {
    const Time *rival = time_of(times, time.name);
    if (rival == nullptr) {
        times.push_back(time);
    } else if (time.seconds < rival->seconds) {
        times[static_cast<size_t>(rival - times.data())] = time;
    }
}

Peer load_peer(const std::string &path) {
    void *module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    void *function = module != nullptr ? dlsym(module, "spillway_peer") : nullptr;
    if (function == nullptr) {
        throw std::runtime_error(dlerror());
    }
    return *reinterpret_cast<const Peer *(*)()>(function)();
}

Contender enter_layer(const Problem &problem, Pass pass, Layout layout, sparse::Schedule forced) {
    const auto entry = std::make_shared<LayerEntry>(problem, layout, std::vector{pass});
    entry->layer.force(pass, forced);
    return contender_of(entry, pass, [pass](LayerEntry &each) { each.operands.run(each.layer, pass); });
}

std::pair<Contender, Contender> enter_backward(const Problem &problem, Layout layout) {
    const auto entry = std::make_shared<LayerEntry>(problem, layout, std::vector{Pass::GradA, Pass::GradW});
    const Contender grad_a = contender_of(entry, Pass::GradA, [](LayerEntry &each) {
        each.layer.backward(each.operands.x, each.operands.dy, each.operands.dx, each.operands.dw);
    });
    Contender grad_w = grad_a;
    grad_w.result = [entry] { return entry->operands.result(Pass::GradW); };
    return {grad_a, grad_w};
}

void check(const Problem &problem, Pass pass, const Contender &contender) {
    const sparse::Type type = pass == Pass::GradW ? sparse::Type::Float32 : problem.options.type;
    if (workloads::worst_error(problem.expected(pass), contender.result(), type, rounding_of(contender.role)) > 1) {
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
    // A wrong way may be fast, and must not put the right ones out.
    std::vector<Contender> right;
    for (const Contender &contender : contenders) {
        try {
            if (problems != nullptr) {
                contender.run();
                check(problem, pass, contender);
            }
            right.push_back(contender);
        } catch (const std::runtime_error &error) {
            problems->emplace_back(error.what());
        }
    }
    const std::vector<const Contender *> finalists = finalists_of(right);
    std::vector<std::function<void()>> runs(finalists.size());
    std::transform(finalists.begin(), finalists.end(), runs.begin(), [](const Contender *each) { return each->run; });
    const std::vector<double> seconds = time_in_turns(runs);
    std::vector<Time> times;
    for (size_t i = 0; i < finalists.size(); i++) {
        const Contender &contender = *finalists[i];
        check(problem, pass, contender);
        keep_if_fastest(times, {contender.name, contender.way, seconds[i] / contender.repeats,
                                contender.packing_seconds, contender.role});
    }
    return times;
}

}  // namespace spillway::bench
