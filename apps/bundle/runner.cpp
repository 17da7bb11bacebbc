#include "bundle/runner.h"

#include <algorithm>
#include <fstream>

#include "report/escape.h"

namespace spillway::bundle {

Runner::Runner(Findings &found, std::filesystem::path output_folder, int seconds)
    : findings(found), output(std::move(output_folder)), end(Clock::now() + std::chrono::seconds(seconds)),
      most_for_one(std::chrono::seconds(std::max(30, seconds / 10))) {}

bool Runner::is_over() const {
    return interruption() != 0 || Clock::now() >= end;
}

std::filesystem::path Runner::latest_log() const {
    return output / "logs" / (std::to_string(workers_started) + ".txt");
}

Reply Runner::ask(const Command &command, const text::Json &request, bool runs_alone) {
    if (is_over()) {
        return {nullptr, "there was no time left; raise --seconds"};
    }
    if (!worker || worker->command != command) {
        try {
            workers_started++;
            worker.emplace(command, latest_log());
        } catch (const std::runtime_error &error) {
            return {nullptr, error.what()};
        }
    }
    const Clock::time_point deadline = std::min(end, Clock::now() + most_for_one);
    Reply reply = worker->ask(request, deadline);
    if (reply.problem.empty() && runs_alone) {
        reply.problem = worker->finish(deadline);
    }
    if (!reply.problem.empty() || runs_alone) {
        worker.reset();
    }
    return reply;
}

void Runner::perform(const std::string &stage, const Task &task) {
    const Reply reply = ask(task.command, task.request, task.runs_alone);
    if (!reply.problem.empty() && is_over()) {
        findings.not_run[stage].push_back(task.name);
        if (task.is_required) {
            task.note(reply);
        }
        return;
    }
    task.note(reply);
    failures_in_a_row[task.kin] = reply.problem.empty() ? 0 : failures_in_a_row[task.kin] + 1;
    const std::string line = text::printable(task.name + (reply.problem.empty() ? "" : ": " + reply.problem)) + '\n';
    std::cerr << line;
    if (!reply.problem.empty()) {
        std::ofstream(latest_log(), std::ios::app) << line;
    }
    // Often, so that little is lost if the run is killed.
    if (Clock::now() >= next_report) {
        findings.write(output);
        next_report = Clock::now() + std::chrono::seconds(3);
    }
}

void Runner::run(const std::vector<Stage> &stages) {
    int shares_left = 0;
    for (const Stage &stage : stages) {
        shares_left += stage.share;
    }
    // Each failure costs a new worker, so those that keep failing come last of all.
    std::vector<std::pair<std::string, Task>> late;
    std::vector<std::pair<std::string, Task>> suspect;
    const auto is_suspect = [&](const Task &task) { return !task.kin.empty() && failures_in_a_row[task.kin] >= 2; };
    for (const Stage &stage : stages) {
        const Clock::time_point turn_end = Clock::now() + (end - Clock::now()) / shares_left * stage.share;
        shares_left -= stage.share;
        for (const Task &task : stage.tasks()) {
            if (is_suspect(task)) {
                suspect.emplace_back(stage.name, task);
            } else if (Clock::now() > turn_end) {
                late.emplace_back(stage.name, task);
            } else {
                perform(stage.name, task);
            }
        }
    }
    std::stable_partition(late.begin(), late.end(), [](const auto &each) { return each.second.is_required; });
    for (const auto *list : {&late, &suspect}) {
        for (const auto &[stage, task] : *list) {
            perform(stage, task);
        }
    }
    worker.reset();
    findings.write(output);
}

}  // namespace spillway::bundle
