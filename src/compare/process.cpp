#include "compare/process.h"

#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <iostream>
#include <optional>
#include <system_error>

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace spillway::comparing {
namespace {

/** In the child. It carries a line of JSON for each result, and at the end a string: the problem, or an empty one. */
int channel = -1;

void send_to_parent(const text::Json &json) {
    dprintf(channel, "%s\n", json.dump(-1, ' ', false, text::Json::error_handler_t::replace).c_str());
}

void flush_output() {
    std::cout.flush();
    std::fflush(nullptr);
}

[[noreturn]] void run_child(const std::function<void(const Send &)> &work, const ProcessOptions &options) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (options.is_out_of_time) {
        setpgid(0, 0);
    }
    if (!options.log.empty()) {
        dup2(open(options.log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666), STDOUT_FILENO);
        dup2(STDOUT_FILENO, STDERR_FILENO);
    }
    std::string problem;
    try {
        work(send_to_parent);
    } catch (const std::bad_alloc &) {
        problem = "out of memory";
    } catch (const std::exception &error) {
        problem = *error.what() != 0 ? error.what() : "failed with no message";
    } catch (...) {
        problem = "failed with no message";
    }
    flush_output();
    send_to_parent(problem);
    // The parent's destructors and exit handlers are not this process's to run.
    _exit(0);
}

/** The program's own if it has one, and else compute-sanitizer's. */
std::string last_line_of(const std::string &log) {
    std::ifstream file(log);
    std::string own;
    std::string sanitizers;
    for (std::string line; std::getline(file, line);) {
        if (!line.empty()) {
            (line.rfind("=========", 0) == 0 ? sanitizers : own) = line;
        }
    }
    return own.empty() ? sanitizers : own;
}

/** Kills the process unless it has been waited for, as when `receive` throws. */
struct Child {
    Child(pid_t started, int its_results) : id(started), results(its_results) {}
    Child(const Child &) = delete;
    Child &operator=(const Child &) = delete;
    ~Child() {
        if (!has_ended) {
            kill(-id, SIGKILL);
            kill(id, SIGKILL);
            waitpid(id, nullptr, 0);
        }
        close(results);
    }

    /** Passes on what has come, and returns whether anything did within a few milliseconds. */
    bool read_results(const Send &receive) {
        std::array<char, 4096> piece = {};
        pollfd watched{is_open ? results : -1, POLLIN, 0};
        if (poll(&watched, 1, is_open ? 10 : 1) <= 0) {
            return false;
        }
        const ssize_t count = read(results, piece.data(), piece.size());
        is_open = count != 0;
        pending.append(piece.data(), static_cast<size_t>(std::max<ssize_t>(count, 0)));
        for (size_t end = 0; (end = pending.find('\n')) != std::string::npos; pending.erase(0, end + 1)) {
            const text::Json message = text::Json::parse(pending.substr(0, end), nullptr, false);
            if (message.is_string()) {
                verdict = message.get<std::string>();
            } else if (message.is_object() && receive) {
                receive(message);
            }
        }
        return is_open;
    }

    pid_t id;
    int results;
    bool is_open = true;
    bool has_ended = false;
    std::string pending;
    std::optional<std::string> verdict;
};

}  // namespace

ProcessEnd run_in_process(const std::function<void(const Send &)> &work, const Send &receive,
                          const ProcessOptions &options) {
    flush_output();
    std::array<int, 2> ends = {-1, -1};
    const pid_t id = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
    if (id == 0) {
        close(ends[0]);
        channel = ends[1];
        run_child(work, options);
    }
    const int error = errno;
    close(ends[1]);
    if (id < 0) {
        close(ends[0]);
        throw std::system_error(error, std::generic_category(), "could not start a process");
    }
    Child child(id, ends[0]);
    int status = 0;
    rusage usage{};
    while (child.read_results(receive) || !child.has_ended) {
        if (!child.has_ended && options.is_out_of_time && options.is_out_of_time()) {
            return {"ran out of time"};
        }
        child.has_ended = child.has_ended || wait4(id, &status, WNOHANG, &usage) != 0;
    }
    const std::string said = last_line_of(options.log);
    if (WIFSIGNALED(status)) {
        return {"crashed: " + (strsignal(WTERMSIG(status)) + (said.empty() ? "" : ": " + said))};
    }
    if (status != 0 || !child.verdict) {
        return {said.empty() ? "exited early, with status " + std::to_string(WEXITSTATUS(status)) : said};
    }
    return {*child.verdict, usage.ru_maxrss * 1024};
}

void outlive_parent() {
    setsid();
    prctl(PR_SET_PDEATHSIG, 0);
}

void become(std::vector<std::string> command) {
    std::vector<char *> arguments(command.size() + 1);
    std::transform(command.begin(), command.end(), arguments.begin(), [](std::string &word) { return word.data(); });
    send_to_parent("");
    channel = dup2(channel, 3);
    fcntl(channel, F_SETFD, 0);
    execvp(arguments.front(), arguments.data());
    throw std::system_error(errno, std::generic_category(), "could not start " + command.front());
}

}  // namespace spillway::comparing
