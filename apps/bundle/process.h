#ifndef SPILLWAY_APPS_BUNDLE_PROCESS_H
#define SPILLWAY_APPS_BUNDLE_PROCESS_H

#include <string>
#include <vector>

namespace spillway::bundle {

/** Runs a program, with no shell, and sends its output to `log`. Returns why it failed, on one line, or nothing. */
std::string run_process(const std::vector<std::string> &command, const std::string &log, double most_seconds);

}  // namespace spillway::bundle

#endif
