#ifndef SPILLWAY_APPS_BUNDLE_WORKER_H
#define SPILLWAY_APPS_BUNDLE_WORKER_H

#include <chrono>
#include <string>
#include <vector>

#include "bundle/serve.h"

namespace spillway::bundle {

using Clock = std::chrono::steady_clock;
using Command = std::vector<std::string>;

/** From now on, SIGINT and SIGTERM end any wait for a worker, and not this process. */
void catch_interruptions();

/** The signal, or 0. */
int interruption();

/** A process that answers many requests, since opening a GPU takes longer than most cases do. */
class Worker {
public:
    /** With no shell. Its output goes to `log_file`. */
    Worker(Command started, std::string log_file);
    Worker(const Worker &) = delete;
    Worker &operator=(const Worker &) = delete;
    ~Worker();

    /** A crash or a hang is the reply's problem. Ask no more after any problem, since CUDA's errors stick. */
    Reply ask(const text::Json &request, Clock::time_point deadline);

    /** Lets it end, which is when a sanitizer gives its verdict. Returns why it failed, or nothing. */
    std::string finish(Clock::time_point deadline);

    const Command command;

private:
    std::string log;
    int socket = -1;
    pid_t child = 0;
};

}  // namespace spillway::bundle

#endif
