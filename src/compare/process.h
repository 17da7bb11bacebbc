#ifndef SPILLWAY_COMPARE_PROCESS_H
#define SPILLWAY_COMPARE_PROCESS_H

/** \file
 * Runs work in a forked process, so that its crash, its hang or a GPU's lasting error costs nothing else.
 * spillway::compare and every benchmark use it. It needs no libHalide.
 */

#include <functional>

#include "report/json.h"

namespace spillway::comparing {

/** Takes one result, which is a JSON object. */
using Send = std::function<void(const text::Json &)>;

struct ProcessOptions {
    /** Asked every few milliseconds. Once it is true, the process and its children are killed. */
    std::function<bool()> is_out_of_time = {};
    /** A file for its standard output and error. Its last line then explains a failure. */
    std::string log = {};
};

struct ProcessEnd {
    /** Empty if the work returned. Otherwise its exception's message, or how the process died. */
    std::string problem;
    int64_t peak_bytes = 0;
};

/** `receive` gets each result in this process as soon as it is sent, so a failure keeps the earlier ones. Neither
 * threads nor a GPU's driver survive a fork, so the work must not need any that this process has started. */
ProcessEnd run_in_process(const std::function<void(const Send &)> &work, const Send &receive = {},
                          const ProcessOptions &options = {});

/** For the work: lets it finish after Ctrl-C, or anything else, has ended the process that started it. */
void outlive_parent();

/** Where a program that the work has become can send results, as a line of JSON each. */
constexpr const char *results_path = "/dev/fd/3";

/** For the work: replaces its process by a program, with no shell. The exit status then tells whether it failed. */
[[noreturn]] void become(std::vector<std::string> command);

}  // namespace spillway::comparing

#endif
