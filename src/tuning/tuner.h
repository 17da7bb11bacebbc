#ifndef SPILLWAY_TUNING_TUNER_H
#define SPILLWAY_TUNING_TUNER_H

/** \file
 * Where a launch's choices come from: the search of a `tune` that is running, or else the process's Tuning.
 */

#include <list>
#include <mutex>

#include <spillway/tune.h>

#include "tuning/search.h"

namespace spillway::runtime {

/** One run of `tune`. It searches for all launches at once, since each is timed by itself. */
class Tuner {
public:
    /** A search, and what the present call has shown of its current candidate. */
    struct Trial {
        TunedLaunch launch;
        Search search;
        Outcome outcome = {};
        double seconds = 0;
        bool has_run = false;
    };

    Trial &trial_for(const std::string &device, const char *launch, const Site &site);
    void add_time(Trial &trial, const Outcome &outcome, double seconds);

    /** Returns how many candidates are left, which is 0 when there is nothing more to try. */
    int end_call();
    Tuning result() const;

private:
    std::mutex mutex;
    std::list<Trial> trials;
};

/** The Tuner of the call of `tune` that this thread is inside, or null. */
Tuner *running_tuner();

/** Whether the process has a Tuning. It takes no lock. */
bool has_tuning();

TuningChoice tuned_choice(const std::string &device, const char *launch, const Site &site);

}  // namespace spillway::runtime

#endif
