#ifndef SPILLWAY_TEST_LAYER_CASE_H
#define SPILLWAY_TEST_LAYER_CASE_H

#include <gmock/gmock.h>

#include <spillway/sparse/layer.h>

#include "support/gpu_test.h"
#include "workloads/patterns.h"
#include "workloads/reference.h"

namespace spillway::sparse::test {

using namespace workloads;

constexpr std::array<Pass, 3> all_passes = {Pass::Forward, Pass::GradA, Pass::GradW};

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

/** Checks the three passes against float64, under the planner's choice and, if asked, every other. */
void expect_right(const LayerCase &layer_case, bool every_schedule);

Tensor random_tensor(int batch, int features, unsigned seed, Type type = Type::Float32,
                     Layout layout = Layout::BatchMajor);

LayerOptions on(Device device);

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
