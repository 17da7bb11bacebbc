#ifndef SPILLWAY_TEST_CUDA_PLANTED_H
#define SPILLWAY_TEST_CUDA_PLANTED_H

/** \file
 * Runs a few lines of PTX on the interpreter.
 */

#include <utility>

#include <gmock/gmock.h>

#include "cuda/device/api.h"
#include "cuda/device/control.h"

namespace spillway::test {

/** A body starts on line 12. %r0 is the thread, %r1 the block, %rd0 the buffer, %rd1 the thread's int in
 * shared memory and %rd2 its int in the buffer, whatever its block. */
inline const std::string preamble = R"(.visible .entry planted(
.param .u64 planted_param_0
)
{
.local .align 4 .b8 depot[32];
.reg .pred %p<4>; .reg .b32 %r<9>; .reg .b64 %rd<9>;
ld.param.b64 %rd0, [planted_param_0];
mov.u32 %r0, %tid.x;
mov.u32 %r1, %ctaid.x;
mul.wide.u32 %rd1, %r0, 4;
add.s64 %rd2, %rd0, %rd1;
)";

struct Grid {
    unsigned blocks = 1;
    unsigned threads = 64;
    unsigned shared_bytes = 1024;
};

class Planted : public testing::Test {
protected:
    static constexpr size_t buffer_bytes = 1024;

    void SetUp() override {
        ASSERT_EQ(cuCtxCreate_v2(&context, 0, 0), 0);
        ASSERT_EQ(cuMemAlloc_v2(&buffer, buffer_bytes), 0);
    }

    void TearDown() override {
        EXPECT_EQ(cuCtxDestroy_v2(context), 0);
        EXPECT_EQ(faults(), "");
        *spillway_cuda_interpreter() = {};
    }

    static std::string faults() {
        std::string lines;
        for (const std::string &fault : std::exchange(spillway_cuda_interpreter()->faults, {})) {
            lines += fault + "\n";
        }
        return lines;
    }

    static void *load(const std::string &body) {
        void *module = nullptr;
        void *function = nullptr;
        EXPECT_EQ(cuModuleLoadData(&module, (preamble + body + "\nret;\n}\n").c_str()), 0);
        EXPECT_EQ(cuModuleGetFunction(&function, module, "planted"), 0);
        return function;
    }

    std::string launch(void *function, Grid grid = {}, void *stream = nullptr) {
        void *argument = &buffer;
        const int result = cuLaunchKernel(function, grid.blocks, 1, 1, grid.threads, 1, 1, grid.shared_bytes, stream,
                                          &argument, nullptr);
        std::string found = faults();
        EXPECT_EQ(result == 0, found.empty());
        return found;
    }

    std::string run(const std::string &body, Grid grid = {}) {
        return launch(load(body), grid);
    }

    static void *new_stream(unsigned flags = cu::non_blocking) {
        void *stream = nullptr;
        EXPECT_EQ(cuStreamCreate(&stream, flags), 0);
        return stream;
    }

    static auto at_line(int line, const std::string &problem) {
        using testing::HasSubstr;
        return testing::AllOf(HasSubstr("kernel planted, line " + std::to_string(line) + " "), HasSubstr(problem));
    }

    const std::string fill = "st.global.b32 [%rd2], %r0;";
    void *context = nullptr;
    uint64_t buffer = 0;
};

}  // namespace spillway::test

#endif
