#include "tuning/tuner.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <set>
#include <stdexcept>
#include <utility>

#include <spillway/runtime.h>

#include "support/fork_safe_mutex.h"

namespace spillway::runtime {
namespace {

thread_local Tuner *tuner_of_thread = nullptr;

struct InUse {
    ForkSafeMutex mutex;
    Tuning tuning;
    /** The names that use_tuning gave. Another pipeline's kernel may share a name with what `tune` found. */
    std::set<std::string> may_be_stale;
};

std::atomic<bool> is_any_in_use = false;

/** Never destroyed, since pipelines may run during exit. */
InUse &in_use() {
    static auto *instance = new InUse;
    return *instance;
}

const int in_use_is_made = make_before_forks<in_use>();

/** Halide numbers the Funcs of a process that are given one name, as in "blur$3.s0". */
std::string without_number(std::string launch) {
    const size_t number = launch.rfind('$', launch.find('.'));
    return number == std::string::npos ? launch : launch.erase(number, launch.find('.') - number);
}

/** From a power of two to just short of the next. */
TunedLaunch::Range range_around(int64_t size) {
    const int64_t least = size > 0 ? int64_t{1} << (63 - __builtin_clzll(static_cast<uint64_t>(size))) : 0;
    return {least, least + std::max<int64_t>(least - 1, 0)};
}

bool is_for(const TunedLaunch &launch, const std::string &device, const Site &site) {
    return launch.covers(device, static_cast<uint64_t>(site.fingerprint), site.blocks, site.block_bytes);
}

void warn_if_stale(const std::string &device, const std::string &name, uint64_t fingerprint) {
    const std::vector<TunedLaunch> &launches = in_use().tuning.launches;
    const auto is_this_code = [&](const TunedLaunch &each) { return each.fingerprint == fingerprint; };
    const auto is_current = [&](const TunedLaunch &each) { return is_this_code(each) && each.device == device; };
    if (in_use().may_be_stale.count(name) != 0 && std::none_of(launches.begin(), launches.end(), is_current)) {
        in_use().may_be_stale.erase(name);
        std::fprintf(stderr, "Warning: Spillway: the tuning for %s is ignored, since it is for %s. Tune it again.\n",
                     name.c_str(),
                     std::any_of(launches.begin(), launches.end(), is_this_code) ? "another device" : "other code");
    }
}

void add_to_those_in_use(const Tuning &found) {
    const std::lock_guard lock(in_use().mutex);
    std::vector<TunedLaunch> &launches = in_use().tuning.launches;
    for (const TunedLaunch &fresh : found.launches) {
        const auto is_replaced = [&](const TunedLaunch &old) {
            return old.covers(fresh.device, fresh.fingerprint, fresh.blocks.least, fresh.block_bytes.least);
        };
        launches.erase(std::remove_if(launches.begin(), launches.end(), is_replaced), launches.end());
    }
    launches.insert(launches.begin(), found.launches.begin(), found.launches.end());
    is_any_in_use = !launches.empty();
}

}  // namespace

Tuner::Trial &Tuner::trial_for(const std::string &device, const char *launch, const Site &site) {
    const std::lock_guard lock(mutex);
    const auto known = std::find_if(trials.begin(), trials.end(),
                                    [&](const Trial &trial) { return is_for(trial.launch, device, site); });
    if (known != trials.end()) {
        return *known;
    }
    const TunedLaunch key{without_number(launch), device, static_cast<uint64_t>(site.fingerprint),
                          range_around(site.blocks), range_around(site.block_bytes)};
    return trials.emplace_back(Trial{key, Search(site)});
}

void Tuner::add_time(Trial &trial, const Outcome &outcome, double seconds) {
    const std::lock_guard lock(mutex);
    trial.outcome = outcome;
    trial.seconds += seconds;
    trial.has_run = true;
}

int Tuner::end_call() {
    size_t left = 0;
    for (Trial &trial : trials) {
        // One that this call did not launch, such as a first call's set-up, holds nothing up.
        if (std::exchange(trial.has_run, false)) {
            trial.search.record(trial.outcome, std::exchange(trial.seconds, 0));
            left += trial.search.is_over() ? 0 : trial.search.size();
        }
    }
    return static_cast<int>(left);
}

Tuning Tuner::result() const {
    Tuning tuning;
    for (const Trial &trial : trials) {
        if (trial.search.is_over()) {
            const Search::Candidate &best = trial.search.current();
            TunedLaunch &launch = tuning.launches.emplace_back(trial.launch);
            launch.slots = best.choice.slots;
            launch.shared_limit = best.choice.shared_limit;
            launch.threads = best.choice.threads;
            launch.seconds = best.seconds;
            launch.untuned_seconds = trial.search.untuned_seconds();
        }
    }
    return tuning;
}

Tuner *running_tuner() {
    return tuner_of_thread;
}

bool has_tuning() {
    return is_any_in_use;
}

TuningChoice tuned_choice(const std::string &device, const char *launch, const Site &site) {
    const std::lock_guard lock(in_use().mutex);
    for (const TunedLaunch &each : in_use().tuning.launches) {
        if (is_for(each, device, site)) {
            return {each.slots, each.shared_limit, each.threads};
        }
    }
    warn_if_stale(device, without_number(launch), static_cast<uint64_t>(site.fingerprint));
    return {};
}

}  // namespace spillway::runtime

namespace spillway {

bool TunedLaunch::covers(const std::string &on_device, uint64_t code, int64_t block_count, int64_t bytes) const {
    const auto holds = [](const Range &range, int64_t size) { return range.least <= size && size <= range.most; };
    return code == fingerprint && holds(blocks, block_count) && holds(block_bytes, bytes) && on_device == device;
}

Tuning tune(const std::function<int()> &call, const TuneProgress &progress) {
    using namespace runtime;
    constexpr int most_calls = 5000;  // in case each call launches something new
    Tuner tuner;
    for (int calls = 1, left = 1; left > 0 && calls <= most_calls; calls++) {
        {
            struct Restore {
                Tuner *outer;
                ~Restore() {
                    tuner_of_thread = outer;
                }
            } const restore{std::exchange(tuner_of_thread, &tuner)};
            if (const int result = call(); result != 0) {
                throw std::runtime_error("spillway::tune: the call failed with " + std::to_string(result) + ".");
            }
        }
        left = tuner.end_call();
        progress ? progress(calls, left) : void();
    }
    // The largest candidate's pool would stay in the cache.
    release_pools();
    Tuning found = tuner.result();
    add_to_those_in_use(found);
    return found;
}

void use_tuning(const Tuning &tuning) {
    using namespace runtime;
    const std::lock_guard lock(in_use().mutex);
    in_use().tuning = tuning;
    in_use().may_be_stale.clear();
    for (const TunedLaunch &launch : tuning.launches) {
        in_use().may_be_stale.insert(launch.name);
    }
    is_any_in_use = !tuning.launches.empty();
}

Tuning current_tuning() {
    const std::lock_guard lock(runtime::in_use().mutex);
    return runtime::in_use().tuning;
}

}  // namespace spillway
