#ifndef SPILLWAY_APPS_BUNDLE_SERVE_H
#define SPILLWAY_APPS_BUNDLE_SERVE_H

/** \file
 * A worker's side of worker.h. Its standard input is a socket, which carries a line of JSON each way for each request,
 * since drivers and sanitizers print to the other two streams.
 */

#include <cstdio>
#include <functional>
#include <iostream>

#include <unistd.h>

#include "report/json.h"

namespace spillway::bundle {

inline std::string line_of(const text::Json &json) {
    return json.dump(-1, ' ', false, text::Json::error_handler_t::replace) + '\n';
}

/** What was found, which may be nothing, and what went wrong, if anything. */
struct Reply {  // NOLINT(bugprone-exception-escape): making a null Json does not throw
    text::Json value = nullptr;
    std::string problem = {};
};

/** Until there are no more requests. An exception becomes a reply's problem. */
inline void serve(const std::function<Reply(const text::Json &request)> &answer) {
    for (std::string line; std::getline(std::cin, line);) {
        Reply reply;
        try {
            reply = answer(text::Json::parse(line));
        } catch (const std::exception &error) {
            reply.problem = error.what();
        }
        dprintf(STDIN_FILENO, "%s", line_of({{"value", reply.value}, {"problem", reply.problem}}).c_str());
    }
}

}  // namespace spillway::bundle

#endif
