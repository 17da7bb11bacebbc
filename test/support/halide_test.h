#ifndef SPILLWAY_TEST_HALIDE_TEST_H
#define SPILLWAY_TEST_HALIDE_TEST_H

/** \file
 * What the tests of JIT pipelines share.
 */

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <spillway/spillway.h>

#include "lowering/ir/ir.h"
#include "pipelines/buffers.h"
#include "support/gpu_test.h"

namespace spillway::test {

using namespace Halide;
using testing::AllOf;
using testing::HasSubstr;
using workloads::make_buffer;
using workloads::random_input;
using workloads::reference;
using workloads::sizes_of;

inline constexpr Halide::MemoryType global = MemoryType::Global;
inline constexpr TailStrategy guard = TailStrategy::GuardWithIf;

Target cpu();
Target opencl();
Target cuda();
/** The one of those two that is being tested. */
Target gpu();

Options with_slots(int slots);

/** Integers must be equal, and floats equal up to rounding. */
testing::AssertionResult same_values(const Buffer<> &actual, const Buffer<> &expected);

/** Runs `output` as it is, into a buffer of garbage shaped like `expected`, and compares. */
testing::AssertionResult computes(Func &output, const Buffer<> &expected, const Target &target);

/** Enables a copy of `output`, and does the same. By default there are three slots, so that each
 * serves several blocks. */
testing::AssertionResult pooled_computes(Func output, const Buffer<> &expected, const Target &target,
                                         const Options &options = with_slots(3));

/** The message of the Halide error that `action` raises; empty if it raises none. */
std::string error_of(const std::function<void()> &action);

/** The IR once our first pass has run. */
Internal::Stmt lowered(const Func &output, const Target &target, const Options &options = {});

/** Of a Func as it is. */
std::string compiled_ptx(Func &output, const Target &target);

template<typename Node, typename Predicate>
int count_nodes(const Internal::Stmt &root, Predicate predicate) {
    int count = 0;
    lowering::for_each_node<Node>(root, [&](const Node *op) { count += predicate(op) ? 1 : 0; });
    return count;
}

/** Each kernel's innermost loop over blocks. They live as long as `root`. */
std::vector<const Internal::For *> kernels_of(const Internal::Stmt &root);

/** The variables that schedules use, and a fixture that starts with no cached pool. */
struct Vars {
    Var x{"x"}, y{"y"}, z{"z"}, xo{"xo"}, yo{"yo"}, zo{"zo"}, xi{"xi"}, yi{"yi"}, zi{"zi"}, xt{"xt"}, yt{"yt"};
};

class OnGpu : public GpuTest, public Vars {
protected:
    void SetUp() override;
};

/** Skipped unless CUDA is being tested. */
class OnCuda : public OnGpu {
protected:
    void SetUp() override;
};

class OnCpu : public testing::Test, public Vars {
protected:
    void SetUp() override {
        release_pools();
    }
};

}  // namespace spillway::test

#endif
