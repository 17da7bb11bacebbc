// One AOT binary with no store_in is right at any radius, whatever local memory the device has.

#include <algorithm>
#include <fstream>
#include <sstream>

#include <gmock/gmock.h>

#include <HalideBuffer.h>

#include "blur.h"
#include "blur_cuda.h"
#include "support/gpu_test.h"

namespace spillway::test {
namespace {

using Image = Halide::Runtime::Buffer<uint32_t>;
using AotBlur = GpuTest;

uint32_t box_sum(const Image &input, int x, int y, int radius) {
    const auto times_read = [&](int index, int centre, int extent) {
        int count = 0;
        for (int tap = centre - radius; tap <= centre + radius; tap++) {
            count += std::clamp(tap, 0, extent - 1) == index ? 1 : 0;
        }
        return static_cast<uint32_t>(count);
    };
    uint32_t total = 0;
    for (int column = 0; column < input.width(); column++) {
        for (int row = 0; row < input.height(); row++) {
            total += input(column, row) * times_read(column, x, input.width()) * times_read(row, y, input.height());
        }
    }
    return total;
}

/** A tile's stage is 32 rows of 32 + 2 * radius. Where the device's limit is given, the radii
 * include the last that fits it and the first that does not. */
TEST_F(AotBlur, IsRightOnBothSidesOfTheLimit) {
    const char *local_bytes = std::getenv("SPILLWAY_LOCAL_BYTES");
    const int limit = local_bytes != nullptr ? std::stoi(local_bytes) : 0;
    const int largest_that_fits = (limit / (32 * 4) - 32) / 2;
    std::vector<int> radii = {1, 2, 7, 256};
    if (limit > 0) {
        radii.insert(radii.end(), {largest_that_fits, largest_that_fits + 1});
    }
    Image input(9, 5);
    input.for_each_element([&](int x, int y) { input(x, y) = static_cast<uint32_t>(x * 7919 + y * y * 104729); });
    input.set_host_dirty();
    for (const int radius : radii) {
        SCOPED_TRACE(radius);
        Image output(radius < 10 ? 97 : 32, 32);
        ASSERT_EQ((on_cuda() ? blur_cuda : blur)(input, radius, output), 0);
        ASSERT_EQ(output.copy_to_host(), 0);
        int wrong = 0;
        output.for_each_element([&](int x, int y) { wrong += output(x, y) != box_sum(input, x, y, radius) ? 1 : 0; });
        EXPECT_EQ(wrong, 0);
        if (limit > 0) {
            const bool fits = radius <= largest_that_fits;
            EXPECT_EQ(gpu_log().launches.back().shared_bytes, fits ? (32 + 2 * radius) * 32 * 4 : 0);
            EXPECT_EQ(release_pools() == 0, fits);
        }
    }
}

TEST(AotPlan, IsWrittenBesideTheLibrary) {
    for (const char *extension : {".txt", ".json", ".svg"}) {
        std::ostringstream contents;
        contents << std::ifstream(std::string(SPILLWAY_BLUR_PLAN) + extension).rdbuf();
        EXPECT_THAT(contents.str(), testing::AllOf(testing::HasSubstr("columns"), testing::ContainsRegex("55,?296")));
    }
}

}  // namespace
}  // namespace spillway::test
