#include "openmp.h"

#include <atomic>

#include <dlfcn.h>
#include <pthread.h>

namespace spillway::python {
namespace {

/** LLVM's and Intel's runtimes have this entry point too. */
using Parallel = void (*)(void (*work)(void *), void *data, unsigned threads, unsigned flags);

/** A forked child of GNU's runtime waits forever for its parent's threads. */
std::atomic<bool> is_forked_child = false;
const int forks_are_noted = pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });

Parallel find_openmp() {
    // With no guard, which a child that is forked meanwhile would wait on.
    static std::atomic<Parallel> found = nullptr;
    if (found == nullptr) {
        found = reinterpret_cast<Parallel>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
    }
    return found;
}

}  // namespace

void run_on_openmp(sparse::Context &context) {
    const Parallel parallel = is_forked_child ? nullptr : find_openmp();
    if (parallel == nullptr) {
        return;
    }
    // The team is always whole, since a smaller one would end the threads that it leaves out.
    context.parallel_for = [parallel, team = context.threads](int tasks, const std::function<void(int)> &run) {
        std::atomic<int> next = 0;
        auto work = [&] {
            for (int task = next++; task < tasks; task = next++) {
                run(task);
            }
        };
        parallel([](void *data) { (*static_cast<decltype(work) *>(data))(); }, &work, static_cast<unsigned>(team), 0);
    };
}

}  // namespace spillway::python
