#include "bench/race.h"

#include <map>

#include <dlfcn.h>

#include "support/timing.h"

namespace spillway::bench {
namespace {

/** What a term loses when both of its operands and its sum are rounded. */
double rounding_of(Role role) {
    // TF32 may cut its 10 bits short where float16 rounds them.
    return role <= Role::Dense ? 0 : role == Role::DenseTf32 || role == Role::DenseFloat16 ? 3 * 0x1p-10 : 3 * 0x1p-8;
}

bool is_right(const Problem &problem, Pass pass, const Contender &contender) {
    const sparse::Type type = pass == Pass::GradW ? sparse::Type::Float32 : problem.options.type;
    return contender.is_right
               ? contender.is_right()
               : worst_error(problem.expected(pass), contender.result(), type, rounding_of(contender.role)) <= 1;
}

}  // namespace

void keep_if_fastest(Times &times, const Time &time) {
    const auto rival =
        std::find_if(times.begin(), times.end(), [&](const Time &each) { return each.name == time.name; });
    if (rival == times.end()) {
        times.push_back(time);
    } else if (time.seconds < rival->seconds) {
        *rival = time;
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

Times race(const Problem &problem, Pass pass, const std::vector<Contender> &contenders, std::string &wrong) {
    const auto passes_check = [&](const Contender &contender) {
        const bool right = is_right(problem, pass, contender);
        wrong += right ? "" : (wrong.empty() ? "" : "; ") + contender.name + " (" + contender.way + ") is wrong";
        return right;
    };
    // A short trial leaves out the ways that are far behind another of the same name. A wrong way may be fast, so it
    // must not put the right ones out.
    std::vector<std::pair<const Contender *, double>> trials;
    std::map<std::string, double> least;
    for (const Contender &contender : contenders) {
        contender.run();
        if (passes_check(contender)) {
            const double seconds = std::min(seconds_of(contender.run), seconds_of(contender.run));
            trials.emplace_back(&contender, seconds);
            double &best = least.emplace(contender.name, seconds).first->second;
            best = std::min(best, seconds);
        }
    }
    std::vector<const Contender *> finalists;
    std::vector<std::function<void()>> runs;
    for (const auto &[contender, seconds] : trials) {
        if (seconds <= 2 * least[contender->name]) {
            finalists.push_back(contender);
            runs.push_back(contender->run);
        }
    }
    const std::vector<double> seconds = best_times(runs, 0.02);
    Times times;
    for (size_t i = 0; i < finalists.size(); i++) {
        const Contender &each = *finalists[i];
        if (passes_check(each)) {
            keep_if_fastest(times, {each.name, each.way, seconds[i] / each.repeats, each.packing_seconds, each.role});
        }
    }
    return times;
}

}  // namespace spillway::bench
