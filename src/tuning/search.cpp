#include "tuning/search.h"

#include <algorithm>
#include <tuple>

namespace spillway::runtime {
namespace {

/** A first run may include a compile, or the first touch of a pool. */
constexpr int runs_before_judging = 2;
constexpr int usual_rounds = 10;
/** Short launches are noisy, and can afford more. */
constexpr int most_rounds = 40;
constexpr double seconds_for_more = 2;

/** After n runs, a candidate stays if it is within this / n of the fastest. */
constexpr double doubt = 0.6;
/** Within this of the fastest, the usual rule is kept, or else the fewest slots. */
constexpr double tie = 0.02;

constexpr size_t forms_to_try_slots_on = 3;
constexpr int64_t most_slots_per_unit = 32;
constexpr int64_t fewest_threads = 32;

bool is_same_launch(const Outcome &a, const Outcome &b) {
    return std::tie(a.slots, a.version, a.striding_threads) == std::tie(b.slots, b.version, b.striding_threads);
}

bool is_usual(const TuningChoice &choice) {
    return choice.slots == 0 && choice.shared_limit == 0 && choice.threads == 0;
}

}  // namespace

Search::Search(const Site &site) : has_versions(site.versions > 1) {
    std::vector<int64_t> counts = {0};
    for (int64_t threads = site.most_threads; threads > 0; threads = threads > fewest_threads ? threads / 2 : 0) {
        counts.push_back(threads);
    }
    for (const int64_t threads : counts) {
        candidates.push_back({{0, 0, threads}});
        if (has_versions) {
            candidates.push_back({{0, INT32_MAX, threads}});
        }
    }
}

void Search::record(const Outcome &outcome, double seconds) {
    if (has_ended) {
        return;
    }
    spent += seconds;
    Candidate &candidate = candidates[turn];
    const TuningChoice choice = candidate.choice;
    candidate.outcome = outcome;
    candidate.seconds = candidate.runs++ == 0 ? seconds : std::min(candidate.seconds, seconds);
    untuned = is_usual(choice) ? candidate.seconds : untuned;
    if (candidate.runs > 1) {
        turn++;
    } else if (std::any_of(seen.begin(), seen.end(),
                           [&](const Outcome &each) { return is_same_launch(each, outcome); })) {
        candidates.erase(candidates.begin() + static_cast<std::ptrdiff_t>(turn));
    } else {
        seen.push_back(outcome);
        turn++;
        // A limit just short of this version's bytes leads to the next.
        if (has_versions && choice.slots == 0 && outcome.shared_bytes > 1) {
            candidates.push_back({{0, outcome.shared_bytes - 1, choice.threads}});
        }
    }
    if (turn == candidates.size()) {
        end_round();
    }
}

double Search::best_seconds() const {
    const auto is_faster = [](const Candidate &a, const Candidate &b) { return a.seconds < b.seconds; };
    return std::min_element(candidates.begin(), candidates.end(), is_faster)->seconds;
}

void Search::add_slot_counts() {
    std::vector<Candidate> pooled;
    std::copy_if(candidates.begin(), candidates.end(), std::back_inserter(pooled),
                 [](const Candidate &each) { return each.outcome.slots > 0; });
    std::sort(pooled.begin(), pooled.end(),
              [](const Candidate &a, const Candidate &b) { return a.seconds < b.seconds; });
    pooled.resize(std::min(pooled.size(), forms_to_try_slots_on));
    for (const Candidate &form : pooled) {
        for (int64_t per_unit = 1; per_unit <= most_slots_per_unit; per_unit *= 2) {
            candidates.push_back(
                {{per_unit * form.outcome.compute_units, form.choice.shared_limit, form.choice.threads}});
        }
    }
}

void Search::end_round() {
    turn = 0;
    rounds++;
    const double best = best_seconds();
    if (rounds == runs_before_judging) {
        add_slot_counts();
    }
    const auto is_slow = [&](const Candidate &each) {
        return each.runs >= runs_before_judging && each.seconds > best * (1 + doubt / each.runs);
    };
    candidates.erase(std::remove_if(candidates.begin(), candidates.end(), is_slow), candidates.end());
    const bool is_decided = rounds >= runs_before_judging && candidates.size() == 1;
    has_ended = is_decided || rounds >= (spent < seconds_for_more ? most_rounds : usual_rounds);
    if (has_ended) {
        const auto rank = [&](const Candidate &each) {
            return std::tuple(each.seconds > best * (1 + tie), !is_usual(each.choice), each.outcome.slots,
                              each.seconds);
        };
        const auto winner = std::min_element(candidates.begin(), candidates.end(),
                                             [&](const Candidate &a, const Candidate &b) { return rank(a) < rank(b); });
        turn = static_cast<size_t>(winner - candidates.begin());
    }
}

}  // namespace spillway::runtime
