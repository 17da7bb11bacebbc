#include "bundle/process.h"

#include <chrono>
#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace spillway::bundle {
namespace {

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

volatile sig_atomic_t running_group = 0;

void stop_with_child(int signal) {
    if (running_group > 0) {
        kill(-running_group, SIGKILL);
    }
    _exit(128 + signal);
}

}  // namespace

std::string run_process(const std::vector<std::string> &command, const std::string &log, double most_seconds) {
    std::vector<char *> arguments(command.size() + 1);
    for (size_t i = 0; i < command.size(); i++) {
        arguments[i] = const_cast<char *>(command[i].c_str());
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    // A group of its own, so that a sanitizer's child is stopped with it.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    pid_t child = 0;
    const int error = posix_spawn(&child, arguments.front(), &actions, &attributes, arguments.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) {
        return "could not start " + command.front() + ": " + std::strerror(error);
    }

    running_group = child;
    std::signal(SIGINT, stop_with_child);
    std::signal(SIGTERM, stop_with_child);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(most_seconds);
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        if (std::chrono::steady_clock::now() > deadline) {
            kill(-child, SIGKILL);
            waitpid(child, &status, 0);
            running_group = 0;
            return "ran out of time";
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    running_group = 0;
    if (WIFSIGNALED(status)) {
        return std::string(strsignal(WTERMSIG(status))) + ": " + last_line_of(log);
    }
    const std::string message = WEXITSTATUS(status) == 0 ? "" : last_line_of(log);
    return WEXITSTATUS(status) != 0 && message.empty() ? "exited with " + std::to_string(WEXITSTATUS(status)) : message;
}

}  // namespace spillway::bundle
