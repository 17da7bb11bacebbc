#ifndef SPILLWAY_TEST_LAYER_CASE_H
#define SPILLWAY_TEST_LAYER_CASE_H

#include <gmock/gmock.h>

#include <spillway/sparse/layer.h>

#include "support/gpu_test.h"
#include "workloads/patterns.h"
#include "workloads/reference.h"

namespace spillway::sparse::test {

using namespace workloads;
using spillway::test::gpu_log;
using spillway::test::watch_gpu;

enum class Memory { BatchMajor, FeatureMajor, PaddedRows, PaddedColumns, Scattered };

/** A tensor, and for a view, the memory around it. */
class Activations {
public:
    Activations(int batch, int features, Type type, Memory memory, unsigned seed);

    /** Whether the gaps of a view still hold what they did. */
    bool gaps_are_intact();

private:
    std::vector<uint32_t> words;

public:
    Tensor tensor;
};

struct LayerCase {
    Pattern pattern;
    int batch;
    LayerOptions options{};
    Memory inputs = Memory::BatchMajor;
    Memory outputs = Memory::BatchMajor;
};

/** With at most `largest` rows and columns. */
LayerCase random_case(Device device, unsigned seed, int largest);

/** Caps the instruction set of the layers made while it lives, at each of the three as `turn` counts up. */
class CpuLimit {
public:
    explicit CpuLimit(unsigned turn) : name(std::array{"baseline", "avx2", "avx512"}.at(turn % 3)) {
        setenv("SPILLWAY_CPU", name, 1);
    }
    ~CpuLimit() {
        unsetenv("SPILLWAY_CPU");
    }

    const char *const name;
};

Matrix rounded(const Matrix &matrix, Type type);

std::vector<uint32_t> bits_of(const std::vector<float> &values);

/** Checks the three passes against float64, under the planner's choice and, if asked, every other. Then `backward`. */
void expect_right(const LayerCase &layer_case, bool every_schedule);

Tensor random_tensor(int batch, int features, unsigned seed, Type type = Type::Float32,
                     Layout layout = Layout::BatchMajor);

LayerOptions on(Device device);

/** Frees every idle pool, and returns the bytes of those that kernels took themselves, apart from a layer's scratch. */
int64_t release_spilled_pools();

inline auto throws(const std::string &part) {
    return testing::ThrowsMessage<Error>(testing::HasSubstr(part));
}

/** Without a GPU API's device, that API's tests are skipped, or in CI, fail. */
class OnEachDevice : public testing::TestWithParam<Device> {
public:
    static std::string name_of(const testing::TestParamInfo<Device> &tested) {
        return tested.param == Device::Cpu ? "Cpu" : tested.param == Device::OpenCL ? "OpenCL" : "Cuda";
    }

protected:
    void SetUp() override {
        using spillway::test::GpuApi;
        if (GetParam() != Device::Cpu) {
            require_device(GetParam() == Device::Cuda ? GpuApi::Cuda : GpuApi::OpenCL);
        }
    }

    void TearDown() override {
        EXPECT_EQ(spillway::test::take_faults(), "");
    }
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define SPILLWAY_ON_EACH_DEVICE(suite)                                                                                 \
    class suite : public OnEachDevice {};                                                                              \
    INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(Device::Cpu, Device::OpenCL, Device::Cuda), suite::name_of)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace spillway::sparse::test

#endif
