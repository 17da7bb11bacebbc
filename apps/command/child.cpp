#include "command/child.h"

#include <csignal>
#include <cstdio>
#include <cstring>

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <Halide.h>

namespace spillway::command {
namespace {

text::Json outcome_of(const std::function<text::Json()> &work) {
    try {
        return {{"value", work()}};
    } catch (const Halide::Error &error) {
        return {{"error", error.what()}};
    } catch (const std::exception &error) {
        return {{"error", error.what()}};
    }
}

}  // namespace

text::Json in_child(const std::function<text::Json()> &work) {
    const std::unique_ptr<FILE, int (*)(FILE *)> file(std::tmpfile(), std::fclose);
    // Whoever started us may ignore it, which would discard the child's status.
    std::signal(SIGCHLD, SIG_DFL);
    const pid_t child = file ? fork() : -1;
    if (child < 0) {
        throw std::runtime_error(std::string("could not start a process: ") + std::strerror(errno));
    }
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        const bool is_written =
            std::fputs(text::written(outcome_of(work)).c_str(), file.get()) >= 0 && std::fflush(file.get()) == 0;
        _exit(is_written ? 0 : 1);
    }
    int status = 0;
    waitpid(child, &status, 0);
    if (WIFSIGNALED(status)) {
        throw std::runtime_error(std::string("crashed: ") + strsignal(WTERMSIG(status)));
    }
    std::rewind(file.get());
    const text::Json outcome = text::Json::parse(file.get(), nullptr, false);
    if (outcome.is_discarded()) {
        throw std::runtime_error("exited early, with status " + std::to_string(WEXITSTATUS(status)));
    }
    if (outcome.contains("error")) {
        throw std::runtime_error(outcome.at("error").get<std::string>());
    }
    return outcome.at("value");
}

}  // namespace spillway::command
