// A frozen layer on CUDA, which holds W once, as packets. The interpreter faults on any stray access or race.

#include <iomanip>
#include <random>

#include <spillway/sparse/frozen.h>

#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

using spillway::test::interpreter;
using spillway::test::LaunchCounts;

constexpr std::array activation_types = {Type::Float32, Type::Float16, Type::BFloat16};

class Packets : public OnEachDevice {
protected:
    static FrozenLayer frozen(const Pattern &pattern, WeightFormat format, Type type = Type::Float32) {
        return {random_matrix(pattern, 1), {Device::Cuda, type, {}}, format};
    }

    /** Under each schedule, with a bias. */
    static void expect_right(const FrozenLayer &layer, const Tensor &x, Memory outputs = Memory::BatchMajor) {
        const Tensor bias = random_tensor(1, layer.outputs(), 4);
        Sums expected = reference_forward(layer.weights(), x.values(), x.batch());
        const std::vector<float> biases = bias.values();
        for (size_t i = 0; i < expected.size(); i++) {
            expected[i].add(biases[i % biases.size()]);
        }
        ASSERT_THAT(layer.schedules(x.type()), testing::Contains(Schedule::Rows));
        for (const Schedule schedule : layer.schedules(x.type())) {
            Activations y(x.batch(), layer.outputs(), x.type(), outputs, 5);
            layer.forced(schedule).forward(x, y.tensor, {bias, false});
            EXPECT_LT(worst_error(expected, y.tensor.values(), x.type()), 1) << schedule;
            EXPECT_TRUE(y.gaps_are_intact()) << schedule;
        }
    }
};

INSTANTIATE_TEST_SUITE_P(, Packets, testing::Values(Device::Cuda), Packets::name_of);

/** Each element of W is an entry by the same chance. */
Pattern even_pattern(int rows, int columns, double density) {
    std::mt19937 random(1);
    Dense dense{rows, columns, std::vector<float>(static_cast<size_t>(rows) * static_cast<size_t>(columns))};
    std::generate(dense.values.begin(), dense.values.end(), [&] {
        return static_cast<double>(random()) < density * static_cast<double>(std::mt19937::max()) ? 1 : 0;
    });
    return from_dense(dense).pattern();
}

TEST_P(Packets, AreRightAtEveryTail) {
    const std::array memories = {Memory::BatchMajor, Memory::FeatureMajor, Memory::PaddedRows, Memory::Scattered};
    const std::array batches = {1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 65};
    const std::array rows = {1, 15, 17, 31, 32, 33, 65};
    const std::array columns = {1, 7, 8, 33, 520, 1023, 1024, 1025, 1032, 2048, 2057};
    const std::array densities = {1.0, 0.5, 0.1, 0.01, 0.3};
    for (size_t seed = 0; seed < 48; seed++) {
        const auto pick = [&](const auto &choices) { return choices.at(seed % choices.size()); };
        const Type type = seed / batches.size() % 2 == 0 ? Type::BFloat16 : Type::Float16;
        SCOPED_TRACE(seed);
        const Pattern pattern = pick(columns) < 8 ? even_pattern(pick(rows), pick(columns), 1)
                                                  : uneven_pattern(pick(rows), pick(columns), pick(densities), 1);
        if (pattern.nonzeros() > 0) {
            const Activations x(pick(batches), pick(columns), type, memories.at((seed + seed / 12) % 4), 3);
            expect_right(frozen(pattern, {static_cast<WeightType>(type)}), x.tensor, memories.at(seed / 3 % 4));
        }
    }
}

TEST_P(Packets, HoldEachTypeOfWOnceForEveryTypeOfActivations) {
    const Pattern pattern = uneven_pattern(19, 1100, 0.2, 1);
    for (const WeightFormat format : {WeightFormat{WeightType::Float32},
                                      {WeightType::Float16},
                                      {WeightType::BFloat16},
                                      {WeightType::Int8},
                                      {WeightType::Int8, 32}}) {
        const FrozenLayer layer = frozen(pattern, format);
        const Matrix on_cpu = FrozenLayer(random_matrix(pattern, 1), {}, format).weights();
        const int64_t bytes = layer.packed_bytes();
        for (const Type type : activation_types) {
            for (const int batch : {1, 3, 6}) {
                expect_right(layer, random_tensor(batch, 1100, 2, type));
            }
            Tensor rows(10, 1100, type, type == Type::Float16 ? Layout::FeatureMajor : Layout::BatchMajor);
            layer.dense_rows(9, rows);
            const std::vector<float> dense = to_dense(rounded(on_cpu, type)).values;
            EXPECT_EQ(rows.values(), std::vector(dense.begin() + int64_t{9} * 1100, dense.end()));
        }
        EXPECT_EQ(layer.packed_bytes(), bytes);
        EXPECT_EQ(layer.weights().pattern(), pattern);
        EXPECT_EQ(layer.weights().values(), on_cpu.values());
    }
}

TEST_P(Packets, KeepExplicitZerosLongGapsAndTheLastColumn) {
    const std::vector<int32_t> columns = {0, 127, 255, 1023, 1024, 5000, 5001, 32767};
    const Matrix w(Pattern(3, 32768, {0, 0, 8, 8}, columns), {0, 1, 2, -0.0F, 4, 0, 6, 7});
    const FrozenLayer layer(w, on(Device::Cuda), {WeightType::BFloat16});
    // One sample takes 128 KB, which spills to the pool on a GPU with less shared memory.
    if (interpreter() != nullptr) {
        EXPECT_EQ(layer.plan(1).scratch_bytes > 0, std::getenv("SPILLWAY_SMALL_SHARED") != nullptr);
    }
    for (const Type type : {Type::Float32, Type::BFloat16}) {
        expect_right(layer, random_tensor(1, 32768, 2, type));
    }
    expect_right(layer, random_tensor(5, 32768, 2, Type::BFloat16));
    EXPECT_EQ(layer.weights().pattern(), w.pattern());
    EXPECT_EQ(bits_of(layer.weights().values()), bits_of(w.values()));
}

TEST_P(Packets, LetInfAndNanReachOnlyTheRowsThatHaveTheirColumns) {
    const Pattern pattern = uneven_pattern(260, 1060, 0.02, 1);
    for (const Type type : activation_types) {
        const FrozenLayer layer = frozen(pattern, {static_cast<WeightType>(type)});
        for (const int batch : {1, 4, 8, 20}) {
            Tensor x = random_tensor(batch, 1060, 2, type);
            std::vector<float> values = x.values();
            // A row's first entry is the one that padding repeats.
            values.at(static_cast<size_t>(pattern.indices().back())) = INFINITY;
            values.at(static_cast<size_t>(pattern.indices().front())) = INFINITY;
            values.back() = batch > 1 ? NAN : values.back();
            x.assign(values);
            expect_right(layer, x);

            // As a dense library would leave it.
            Tensor y(batch, 260, type);
            y.assign(std::vector<float>(static_cast<size_t>(batch) * 260, 7));
            layer.mend(x, y);
            Sums expected = reference_forward(layer.weights(), x.values(), batch);
            std::fill(expected.begin() + 260, expected.end() - (batch > 1 ? 260 : 0), Sum{7, 0});
            EXPECT_LT(worst_error(expected, y.values(), type), 1);
        }
    }
}

TEST_P(Packets, GiveEqualSamplesEqualBitsAndApplyRelu) {
    const FrozenLayer layer = frozen(uneven_pattern(33, 1200, 0.3, 1), {WeightType::Float16});
    const std::vector<float> sample = random_values(1200, 2);
    for (const Schedule schedule : layer.schedules(Type::Float16)) {
        const Tensor one = Tensor::view(sample.data(), Type::Float32, 11, 1200, 0, 1);
        Tensor x(11, 1200, Type::Float16);
        x.assign(one.values());
        Tensor plain(11, 33, Type::Float16);
        Tensor rectified(11, 33, Type::Float16);
        layer.forced(schedule).forward(x, plain);
        layer.forced(schedule).forward(x, rectified, {{}, true});
        const std::vector<float> first = plain.values();
        std::vector<float> expected(first.size());
        for (size_t i = 0; i < expected.size(); i++) {
            expected[i] = std::max(first[i % 33], 0.0F);
        }
        EXPECT_EQ(rectified.values(), expected);
    }
}

TEST_P(Packets, KeepToABudgetAndRefuseWhatTheyLack) {
    const Matrix w = random_matrix(uneven_pattern(20, 1001, 0.3, 1), 1);
    LayerOptions options{Device::Cuda, Type::BFloat16, {}};
    options.memory_budget = FrozenLayer(w, options).packed_bytes() + 12000;
    const FrozenLayer layer(w, options);
    const Plan plan = layer.plan(40);
    EXPECT_EQ(plan.schedule, Schedule::Tiles);
    EXPECT_LE(plan.packed_bytes + plan.scratch_bytes, options.memory_budget);
    expect_right(layer, random_tensor(13, 1001, 2, Type::BFloat16));

    EXPECT_EQ(layer.plan(1).schedule, Schedule::Rows);
    EXPECT_FALSE(layer.dense_is_faster(16, Type::BFloat16));
    EXPECT_TRUE(layer.dense_is_faster(512, Type::BFloat16));
    Tensor y(1, 20);
    EXPECT_THAT([&] { layer.forced(Schedule::Tiles).forward(Tensor(1, 1001), y); }, throws("no such schedule"));
    EXPECT_THAT([&] { layer.forced(Schedule::Dense); }, throws("has no schedule 'dense'"));
    EXPECT_THAT([&] { FrozenLayer(w).forced(Schedule::Rows); }, throws("has no schedule 'rows'"));
}

/** docs/internals/gpu.md has these figures. A block's counts don't depend on the other rows, so a few hundred stand for
 * all. */
TEST_P(Packets, TakeFewBytesAndInstructionsForEachEntry) {
    if (interpreter() == nullptr) {
        GTEST_SKIP() << "only the interpreter counts";
    }
    struct Limits {
        double density, of_dense, loaded, at_one, at_eight;
    };
    for (const Limits limits : {Limits{0.5, 0.8, 3.2, 12, 28}, {0.3, 0.49, 3.2, 12, 28}, {0.1, 0.17, 3.3, 14, 30}}) {
        constexpr int rows = 128;
        constexpr int columns = 4096;
        const Pattern pattern = even_pattern(rows, columns, limits.density);
        const auto entries = static_cast<double>(pattern.nonzeros());
        const FrozenLayer layer = frozen(pattern, {WeightType::BFloat16}, Type::BFloat16);
        const int64_t before = interpreter()->live_bytes;
        for (const auto &[batch, forced] : {std::pair(1, Schedule::Automatic),
                                            {4, Schedule::Automatic},
                                            {8, Schedule::Rows},
                                            {8, Schedule::Automatic},
                                            {16, Schedule::Automatic},
                                            {32, Schedule::Automatic}}) {
            Tensor y(batch, rows, Type::BFloat16);
            interpreter()->launches.clear();
            layer.forced(forced).forward(random_tensor(batch, columns, 2, Type::BFloat16), y, {Tensor(1, rows)});
            ASSERT_EQ(interpreter()->launches.size(), 1);
            const LaunchCounts &launch = interpreter()->launches.front();
            // W was allocated before X and the bias.
            const LaunchCounts::Loads of_w = launch.loads.begin()->second;
            const double instructions = static_cast<double>(launch.instructions) * 32 / entries;
            std::cout << std::setprecision(3) << "density " << limits.density << ", " << batch << " tokens by "
                      << layer.forced(forced).plan(batch).schedule << ": for each entry, " << instructions
                      << " instructions, " << static_cast<double>(of_w.bytes) / entries << " bytes of W, in sectors of "
                      << static_cast<double>(of_w.sectors) * 32 / entries << ", and "
                      << static_cast<double>(launch.shared_turns) * 32 / entries << " lanes' turns of shared memory\n";
            EXPECT_LE(static_cast<double>(of_w.bytes) / entries, limits.loaded);
            if (forced == Schedule::Automatic && batch <= 8) {
                EXPECT_LE(instructions, batch == 1 ? limits.at_one : limits.at_eight);
            }
        }
        const double of_dense = static_cast<double>(interpreter()->live_bytes - before) / (2.0 * rows * columns);
        std::cout << "density " << limits.density << ": " << of_dense << " of the dense bytes\n";
        EXPECT_EQ(interpreter()->live_bytes - before, layer.packed_bytes());
        EXPECT_LE(of_dense, limits.of_dense);
    }
}

}  // namespace
}  // namespace spillway::sparse::test
