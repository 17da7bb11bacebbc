#ifndef SPILLWAY_APPS_BUNDLE_RUNNER_H
#define SPILLWAY_APPS_BUNDLE_RUNNER_H

/** \file
 * Shares a limited time among cases, and keeps one's crash or hang from the others.
 */

#include <filesystem>
#include <map>
#include <optional>

#include "bundle/findings.h"
#include "bundle/worker.h"

namespace spillway::bundle {

struct Task {
    std::string name;
    Command command;
    text::Json request;
    /** Puts the reply among the findings. */
    std::function<void(const Reply &)> note;
    /** Tasks that are likely to fail alike have the same kin, or none. */
    std::string kin = {};
    /** Its worker's exit status counts too. */
    bool runs_alone = false;
    /** Having no time for it is a failure. */
    bool is_required = false;
};

struct Stage {
    std::string name;
    /** Its weight when the time that is left is divided among the stages that are left. */
    int share;
    /** Called when its turn comes, since listing them may take the GPU. */
    std::function<std::vector<Task>()> tasks;
};

class Runner {
public:
    Runner(Findings &found, std::filesystem::path output_folder, int seconds);

    /** Outside any task. With no time left, the reply has a problem. */
    Reply ask(const Command &command, const text::Json &request, bool runs_alone = false);

    /** A task is put off until all stages have had their turns if its own has used its share, or its kin keep failing.
     */
    void run(const std::vector<Stage> &stages);

    bool is_over() const;

private:
    std::filesystem::path latest_log() const;
    void perform(const std::string &stage, const Task &task);

    Findings &findings;
    std::filesystem::path output;
    Clock::time_point end;
    Clock::duration most_for_one;
    Clock::time_point next_report = Clock::now();
    /** Only one lives at a time, since a GPU may admit only one process. */
    std::optional<Worker> worker;
    int workers_started = 0;
    std::map<std::string, int> failures_in_a_row;
};

}  // namespace spillway::bundle

#endif
