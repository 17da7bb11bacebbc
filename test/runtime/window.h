#ifndef SPILLWAY_TEST_WINDOW_H
#define SPILLWAY_TEST_WINDOW_H

/** \file
 * Operands for the pipelines that window_generator.cpp builds, and their errors.
 */

#include <algorithm>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

#include <HalideBuffer.h>

// Halide's runtime has these, but no header of its declares them.
extern "C" int halide_cuda_acquire_context(void *user_context, void **context, bool create);
extern "C" int halide_cuda_release_context(void *user_context);

namespace spillway::test {

/** With this reach, a slot is 1024 bytes. */
constexpr int kilobyte_reach = 256 - 32;

struct Window {
    using Pipeline = int (*)(halide_buffer_t *, int, halide_buffer_t *);

    explicit Window(int blocks) : input(32 * blocks), output(32 * blocks) {
        input.for_each_element([&](int x) { input(x) = x % 97; });
        input.set_host_dirty();
        output.fill(-1);
    }

    int run(Pipeline pipeline, int reach = kilobyte_reach) {
        last_reach = reach;
        return pipeline(input, reach, output);
    }

    void move_to(const halide_device_interface_t *device) {
        EXPECT_EQ(input.copy_to_device(device), 0);
        EXPECT_EQ(output.copy_to_device(device), 0);
    }

    bool is_right() {
        bool right = output.copy_to_host() == 0;
        output.for_each_element([&](int x) {
            const int far = input(std::min(x + last_reach, input.width() - 1));
            right = right && output(x) == input(x) * input(x) + far * far;
        });
        return right;
    }

    Halide::Runtime::Buffer<int32_t> input, output;
    int last_reach = 0;
};

/** Installs a handler for Halide's errors, and holds the last that it got on this thread. */
inline std::string &last_error() {
    thread_local std::string message;
    halide_set_error_handler([](void *, const char *text) { last_error() = text; });
    return message;
}

inline void on_threads(int count, const std::function<void(int)> &work) {
    std::vector<std::thread> threads;
    threads.reserve(static_cast<size_t>(count));
    for (int index = 0; index < count; index++) {
        threads.emplace_back(work, index);
    }
    for (std::thread &thread : threads) {
        thread.join();
    }
}

}  // namespace spillway::test

#endif
