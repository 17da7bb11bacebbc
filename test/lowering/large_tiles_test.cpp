// The benchmark's pipelines whose tiles are over 48 KB are what they claim to be, and what fusing them saves.

#include <complex>

#include "pipelines/large_tiles.h"
#include "support/halide_test.h"

namespace spillway::test {
namespace {

using workloads::PipelineSchedule;

class LargeTiles : public OnGpu {
protected:
    using Build = std::function<Func(const PipelineSchedule &)>;

    /** The counts of all its launches, where there is an interpreter. */
    static LaunchCounts run(Func output, const Buffer<float> &expected) {
        const size_t first = interpreter() != nullptr ? interpreter()->launches.size() : 0;
        Buffer<float> actual = output.realize(sizes_of(expected), gpu());
        float largest = 0;
        float error = 0;
        actual.for_each_value(
            [&](float got, float wanted) {
                largest = std::max(largest, std::abs(wanted));
                error = std::abs(got - wanted) <= error ? error : std::abs(got - wanted);
            },
            expected);
        EXPECT_LE(error, 1e-6 * largest);
        LaunchCounts total;
        for (size_t index = first; interpreter() != nullptr && index < interpreter()->launches.size(); index++) {
            total.instructions += interpreter()->launches[index].instructions;
            total.sectors_loaded += interpreter()->launches[index].sectors();
        }
        return total;
    }

    static void expect_fusing_wins(const Build &build, const Buffer<float> &expected, PipelineSchedule::Kind stock) {
        Func fused = build({PipelineSchedule::Fused, Halide::MemoryType::Auto});
        enable(fused);
        const LaunchCounts ours = run(fused, expected);
        const LaunchCounts rival = run(build({stock}), expected);
        if (interpreter() != nullptr) {
            std::cout << ours.sectors() << " sectors over " << rival.sectors() << ", " << ours.instructions
                      << " instructions over " << rival.instructions << "\n";
            EXPECT_LE(ours.sectors() * 10, rival.sectors() * 6);
            EXPECT_LE(ours.instructions * 10, rival.instructions * 11);
        }
    }
};

TEST_F(LargeTiles, TheFftIsADiscreteFourierTransform) {
    constexpr int points = 8192;
    const ImageParam input = random_input(Float(32), {points, 2, 1});
    const Buffer<float> signal = input.get();
    std::vector<std::complex<double>> roots(points);
    std::generate(roots.begin(), roots.end(), [k = 0]() mutable { return std::polar(1.0, -2 * M_PI * k++ / points); });
    Buffer<float> expected(16, 8, 8, 8, 2, 1);
    for (int k = 0; k < points; k++) {
        std::complex<double> sum;
        for (int n = 0; n < points; n++) {
            sum += std::complex<double>(signal(n, 0, 0), signal(n, 1, 0)) * roots[static_cast<size_t>(n * k % points)];
        }
        expected.data()[k] = static_cast<float>(sum.real());
        expected.data()[points + k] = static_cast<float>(sum.imag());
    }
    expect_fusing_wins([&](const PipelineSchedule &how) { return workloads::fft(input, how); }, expected,
                       PipelineSchedule::Rival);
}

TEST_F(LargeTiles, TheScanAveragesDownAndUp) {
    constexpr int height = 1600;
    const ImageParam input = random_input(Float(32), {64, height});
    Buffer<float> expected = Buffer<float>(input.get()).copy();
    for (int step = 1; step < 2 * height - 1; step++) {
        const int row = step < height ? step : 2 * height - 2 - step;
        for (int column = 0; column < expected.width(); column++) {
            expected(column, row) += 0.9F * (expected(column, row + (step < height ? -1 : 1)) - expected(column, row));
        }
    }
    expect_fusing_wins([&](const PipelineSchedule &how) { return workloads::scan_of_strips(input, height, how); },
                       expected, PipelineSchedule::Rival);
}

TEST_F(LargeTiles, TimeWarpingFindsTheCheapestPath) {
    constexpr int length = 200;
    const ImageParam first = random_input(Float(32), {32, length});
    const ImageParam second = random_input(Float(32), {33, length});
    const Buffer<float> a = first.get();
    const Buffer<float> b = second.get();
    Buffer<float> expected(32);
    expected.for_each_element([&](int pair) {
        Buffer<float> table(length + 1, length + 1);
        table.fill(INFINITY);
        table(0, 0) = 0;
        for (int j = 0; j < length; j++) {
            for (int i = 0; i < length; i++) {
                table(i + 1, j + 1) =
                    std::abs(a(pair, i) - b(pair, j)) + std::min({table(i, j), table(i + 1, j), table(i, j + 1)});
            }
        }
        expected(pair) = table(length, length);
    });
    const Build build = [&](const PipelineSchedule &how) {
        return workloads::time_warping(first, second, length, how);
    };
    expect_fusing_wins(build, expected, PipelineSchedule::Root);
    run(build({PipelineSchedule::Rival}), expected);
}

}  // namespace
}  // namespace spillway::test
