#ifndef SPILLWAY_SPARSE_RUN_HALIDE_CALL_H
#define SPILLWAY_SPARSE_RUN_HALIDE_CALL_H

/** \file
 * The library has its own copy of Halide's runtime. Every call into it has one of these as its user context, from
 * which it takes the GPU's context, the stream and the threads, and in which it leaves its errors.
 */

#include <exception>
#include <mutex>
#include <string>

#include "sparse/data/queue.h"

namespace spillway::sparse {

class HalideCall {
public:
    explicit HalideCall(Queue where, const Context *given = nullptr) : queue(std::move(where)), context(given) {}

    /** Throws, with Halide's message or what the caller's parallel_for threw, unless `code` is success. */
    void check(int code);

    /** Runs `task` on each number below `tasks`, on at most `width` threads. It must not throw. */
    void in_parallel(int tasks, int width, const std::function<void(int)> &task) const;

    /** Calls a kernel, with at most `width` threads. The first of its arguments is left for this. */
    void run(int (*function)(void **), int width, void **arguments);

    /** Says that the tasks and kernels from here on write the caller's arrays. Once one of them has run, the call can't
     * be taken back, so if the threads fail, this one does the tasks that are left and nothing is thrown. */
    void finish_once_begun();

    /** For Halide's runtime. */
    // @{
    void note_error(const char *text);
    int run_tasks(halide_task_t task, int first, int count, uint8_t *closure);
    // @}

    const Queue queue;

protected:
    const Context *context;

private:
    /** Has `work` run on `width` threads, or fewer. */
    void share(int width, const std::function<void()> &work) const;

    int kernel_width = 1;
    bool is_writing = false;
    mutable bool must_finish = false;
    std::mutex message_mutex;  // a kernel can fail on several threads
    std::string message;
    std::exception_ptr thrown;
};

}  // namespace spillway::sparse

#endif
