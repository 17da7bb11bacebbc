#include "openmp.h"

#include <atomic>

#include <dlfcn.h>

namespace spillway::python {

void run_on_openmp(sparse::Context &context) {
    // LLVM's and Intel's runtimes have this entry point too.
    using Parallel = void (*)(void (*work)(void *), void *data, unsigned threads, unsigned flags);
    static const auto parallel = reinterpret_cast<Parallel>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
    if (parallel == nullptr) {
        return;
    }
    // The team is always whole, since a smaller one would end the threads that it leaves out.
    context.parallel_for = [team = context.threads](int tasks, const std::function<void(int)> &run) {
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
