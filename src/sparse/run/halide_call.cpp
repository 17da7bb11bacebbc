#include "sparse/run/halide_call.h"

#include <atomic>
#include <utility>

#include <spillway/sparse/pattern.h>

#include "sparse/run/threads.h"

namespace spillway::sparse {
namespace {

/** Of the kernel that this thread last called. A pool has a slot for each. */
thread_local int latest_width = 1;

HalideCall &call_of(void *user_context) {
    return *static_cast<HalideCall *>(user_context);
}

}  // namespace

void HalideCall::check(int code) {
    if (thrown) {
        std::rethrow_exception(std::exchange(thrown, nullptr));
    }
    if (code != 0) {
        throw Error(message.empty() ? "a kernel failed with Halide's error " + std::to_string(code)
                                    : std::exchange(message, ""));
    }
}

void HalideCall::share(int width, const std::function<void()> &work) const {
    if (width <= 1) {
        work();
    } else if (context != nullptr && context->parallel_for) {
        // It may start other passes on this thread, which must not take this one's workspace.
        with_workspace({}, [&] {
            context->parallel_for(width, [&work](int /*task*/) { work(); });
            return 0;
        });
    } else {
        run_with_helpers(width - 1, work);
    }
}

void HalideCall::in_parallel(int tasks, int width, const std::function<void(int)> &task) const {
    std::atomic<int> next = 0;
    const auto work = [&next, tasks, &task] {
        for (int index = next++; index < tasks; index = next++) {
            task(index);
        }
    };
    const auto has_written = [&] { return must_finish || (is_writing && next > 0); };
    try {
        share(std::min(width, tasks), std::cref(work));
    } catch (...) {
        if (!has_written()) {
            throw;
        }
    }
    if (has_written()) {
        must_finish = true;
        work();
    }
    if (next < tasks) {
        throw Error("the context's parallel_for returned without running its tasks");
    }
}

void HalideCall::finish_once_begun() {
    is_writing = true;
}

void HalideCall::run(int (*function)(void **), int width, void **arguments) {
    void *user_context = this;
    arguments[0] = static_cast<void *>(&user_context);
    latest_width = kernel_width = width;
    check(function(arguments));
    must_finish = is_writing;
}

void HalideCall::note_error(const char *text) {
    const std::lock_guard lock(message_mutex);
    message += (message.empty() ? "" : "; ") + std::string(text);
    message.erase(message.find_last_not_of(" \n") + 1);
}

int HalideCall::run_tasks(halide_task_t task, int first, int count, uint8_t *closure) {
    std::atomic<int> result = 0;
    const auto run_one = [&](int index) {
        if (const int code = task(this, first + index, closure); code != 0) {
            result = code;
        }
    };
    // An exception would pass the kernel by, and leave its pool held.
    try {
        in_parallel(count, kernel_width, std::cref(run_one));
    } catch (...) {
        thrown = std::current_exception();
        return halide_error_code_generic_error;
    }
    return result;
}

}  // namespace spillway::sparse

// These stand in for the runtime's weak functions.
extern "C" {

void halide_error(void *user_context, const char *message) {
    if (user_context != nullptr) {
        spillway::sparse::call_of(user_context).note_error(message);
    }
}

int halide_do_par_for(void *user_context, halide_task_t task, int min, int size, uint8_t *closure) {
    return spillway::sparse::call_of(user_context).run_tasks(task, min, size, closure);
}

int halide_get_num_threads() {
    return spillway::sparse::latest_width;
}
}
