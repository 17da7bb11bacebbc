#include "bundle/worker.h"

#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

namespace spillway::bundle {
namespace {

constexpr std::chrono::milliseconds tick(10);
constexpr const char *out_of_time = "ran out of time";

volatile sig_atomic_t caught_signal = 0;

bool is_past(Clock::time_point deadline) {
    return caught_signal != 0 || Clock::now() > deadline;
}

/** The program's own if it has one, and else compute-sanitizer's. */
std::string last_line_of(const std::string &path) {
    std::ifstream file(path);
    std::string own;
    std::string sanitizers;
    for (std::string line; std::getline(file, line);) {
        if (!line.empty()) {
            (line.rfind("=========", 0) == 0 ? sanitizers : own) = line;
        }
    }
    return own.empty() ? sanitizers : own;
}

}  // namespace

void catch_interruptions() {
    for (const int each : {SIGHUP, SIGINT, SIGTERM}) {
        std::signal(each, [](int signal) { caught_signal = signal; });
    }
}

int interruption() {
    return caught_signal;
}

Worker::Worker(Command started, std::string log_file) : command(std::move(started)), log(std::move(log_file)) {
    std::array<int, 2> ends = {};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        throw std::runtime_error(std::string("could not make a socket: ") + std::strerror(errno));
    }
    socket = ends[0];
    std::vector<char *> arguments(command.size() + 1);
    for (size_t i = 0; i < command.size(); i++) {
        arguments[i] = const_cast<char *>(command[i].c_str());
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    // A group of its own, so that a sanitizer's child is stopped with it.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    const int error = posix_spawnp(&child, arguments.front(), &actions, &attributes, arguments.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error != 0) {
        close(socket);
        throw std::runtime_error("could not start " + command.front() + ": " + std::strerror(error));
    }
}

Worker::~Worker() {
    if (child > 0) {
        kill(-child, SIGKILL);
        waitpid(child, nullptr, 0);
    }
    close(socket);
}

Reply Worker::ask(const text::Json &request, Clock::time_point deadline) {
    const std::string sent = line_of(request);
    // If it has died, reading says so.
    send(socket, sent.data(), sent.size(), MSG_NOSIGNAL);
    std::string line;
    while (line.empty() || line.back() != '\n') {
        if (is_past(deadline)) {
            return {nullptr, out_of_time};
        }
        if (pollfd watched{socket, POLLIN, 0}; poll(&watched, 1, tick.count()) > 0) {
            std::array<char, 4096> piece = {};
            const ssize_t count = read(socket, piece.data(), piece.size());
            if (count <= 0) {
                const std::string problem = finish(deadline);
                return {nullptr, problem.empty() ? "exited with no answer" : problem};
            }
            line.append(piece.data(), static_cast<size_t>(count));
        }
    }
    const text::Json reply = text::Json::parse(line);
    return {reply.at("value"), reply.at("problem")};
}

std::string Worker::finish(Clock::time_point deadline) {
    shutdown(socket, SHUT_WR);
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        if (is_past(deadline)) {
            return out_of_time;
        }
        std::this_thread::sleep_for(tick);
    }
    child = 0;
    if (status == 0) {
        return "";
    }
    const std::string said = last_line_of(log);
    if (WIFSIGNALED(status)) {
        return strsignal(WTERMSIG(status)) + (said.empty() ? "" : ": " + said);
    }
    return said.empty() ? "exited with " + std::to_string(WEXITSTATUS(status)) : said;
}

}  // namespace spillway::bundle
