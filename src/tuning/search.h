#ifndef SPILLWAY_TUNING_SEARCH_H
#define SPILLWAY_TUNING_SEARCH_H

/** \file
 * The search for one launch's fastest choices. Only the generated code knows what a choice leads to, so candidates are
 * found by trying them, and one that leads to the same launch as another is dropped. They take turns, so that noise
 * reaches them alike, and the slow ones drop out as the best times become more certain.
 */

#include <cstddef>
#include <vector>

#include "runtime/abi.h"

namespace spillway::runtime {

/** Each is 0 for the usual rule. */
struct TuningChoice {
    int64_t slots = 0;
    int64_t shared_limit = 0;
    int64_t threads = 0;
};

/** What a TuningChoice led to. */
struct Outcome {
    int64_t slots = 0;  // 0 without a pool
    int64_t version = 0;
    int64_t shared_bytes = 0;
    int64_t striding_threads = 0;
    int64_t compute_units = 0;
};

class Search {
public:
    struct Candidate {
        TuningChoice choice;
        Outcome outcome = {};
        int runs = 0;
        double seconds = 0;  // its best
    };

    explicit Search(const Site &site);

    bool is_over() const {
        return has_ended;
    }

    size_t size() const {
        return candidates.size();
    }

    /** The candidate to run next, or once the search is over, the fastest. */
    const Candidate &current() const {
        return candidates[turn];
    }

    double untuned_seconds() const {
        return untuned;
    }

    /** Records one run of the current candidate. */
    void record(const Outcome &outcome, double seconds);

private:
    void end_round();
    void add_slot_counts();
    double best_seconds() const;

    bool has_versions;
    std::vector<Candidate> candidates;
    std::vector<Outcome> seen;
    size_t turn = 0;
    int rounds = 0;
    double spent = 0;
    double untuned = 0;
    bool has_ended = false;
};

}  // namespace spillway::runtime

#endif
