// The CPU's kernels stay inside their operands at every tail. A step outside meets a page that can't be touched.

#include <list>
#include <random>

#include <sys/mman.h>
#include <unistd.h>

#include <spillway/sparse/frozen.h>

#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

/** Memory that touches one of the two pages around it. */
class Guarded {
public:
    Guarded(size_t bytes, bool is_at_end)
        : page(static_cast<size_t>(getpagesize())), inside((bytes / page + 1) * page),
          mapping(static_cast<char *>(mmap(nullptr, inside + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
          data(mapping + page + (is_at_end ? inside - bytes : 0)) {
        EXPECT_EQ(mprotect(mapping + page, inside, PROT_READ | PROT_WRITE), 0);
    }
    Guarded(const Guarded &) = delete;
    Guarded &operator=(const Guarded &) = delete;
    ~Guarded() {
        munmap(mapping, inside + 2 * page);
    }

private:
    size_t page;
    size_t inside;
    char *mapping;

public:
    void *data;
};

struct Tail {
    int rows, columns, batch;
    double density;
    Type type;
    Layout inputs, outputs;
    bool is_at_end;
};

class GuardedOperands {
public:
    explicit GuardedOperands(const Tail &its_tail) : tail(its_tail) {}

    Tensor tensor(int batch, int features, Type type, Layout layout) {
        const size_t count = static_cast<size_t>(batch) * static_cast<size_t>(features);
        void *data = held.emplace_back(count * (type == Type::Float32 ? 4 : 2), tail.is_at_end).data;
        const bool by_sample = layout == Layout::BatchMajor;
        Tensor view = Tensor::view(data, type, batch, features, by_sample ? features : 1, by_sample ? 1 : batch);
        view.assign(random_values(count, static_cast<unsigned>(held.size())));
        return view;
    }

    Matrix matrix(const Pattern &pattern) {
        tensor(1, pattern.nonzeros(), Type::Float32, Layout::BatchMajor);
        return Matrix::view(pattern, static_cast<float *>(held.back().data));
    }

private:
    Tail tail;
    std::list<Guarded> held;
};

void expect_inside(const Tail &tail, unsigned seed) {
    const Pattern pattern = uneven_pattern(tail.rows, tail.columns, tail.density, seed);
    GuardedOperands guarded(tail);
    Layer layer(guarded.matrix(pattern), {Device::Cpu, tail.type, {}});
    Operands operands{guarded.tensor(tail.batch, tail.columns, tail.type, tail.inputs),
                      guarded.tensor(tail.batch, tail.rows, tail.type, tail.inputs),
                      guarded.tensor(tail.batch, tail.rows, tail.type, tail.outputs),
                      guarded.tensor(tail.batch, tail.columns, tail.type, tail.outputs), guarded.matrix(pattern)};
    Tensor bias = guarded.tensor(1, tail.rows, Type::Float32, Layout::BatchMajor);
    bias.assign(std::vector<float>(static_cast<size_t>(tail.rows)));
    const Matrix w = rounded(layer.weights(), tail.type);

    constexpr std::array formats = {WeightFormat{WeightType::Float32}, WeightFormat{WeightType::Float16},
                                    WeightFormat{WeightType::BFloat16}, WeightFormat{WeightType::Int8},
                                    WeightFormat{WeightType::Int8, 32}};
    // The kernels for a few samples are the most intricate, so every seed tries one too.
    const int few = 1 + static_cast<int>(seed % 9);
    for (const int batch : {tail.batch, few}) {
        const FrozenLayer frozen(layer.weights(), {}, formats.at((seed + seed / 70) % formats.size()));
        const Tensor x = guarded.tensor(batch, tail.columns, tail.type, tail.inputs);
        Tensor y = guarded.tensor(batch, tail.rows, tail.type, tail.outputs);
        frozen.forward(x, y, {bias});
        EXPECT_LT(worst_error(reference_forward(frozen.weights(), x.values(), batch), y.values(), tail.type), 1)
            << "frozen, at batch " << batch;
        Tensor rows = guarded.tensor(tail.rows, tail.columns, tail.type, tail.outputs);
        frozen.dense_rows(0, rows);
    }

    layer.backward(operands.x, operands.dy, operands.dx, operands.dw);
    EXPECT_LT(operands.error(Pass::GradA, w), 1) << "backward";
    EXPECT_LT(operands.error(Pass::GradW, w), 1) << "backward";
    for (const Pass pass : all_passes) {
        for (const Schedule schedule : layer.schedules(pass)) {
            layer.force(pass, schedule);
            if (pass == Pass::Forward) {
                layer.forward(operands.x, operands.y, {bias});
            } else {
                operands.run(layer, pass);
            }
            EXPECT_LT(operands.error(pass, w), 1) << pass << " under " << schedule;
        }
    }
}

TEST(Tails, StayInsideTheirOperands) {
    constexpr std::array types = {Type::Float32, Type::Float32, Type::Float16, Type::BFloat16};
    constexpr std::array layouts = {Layout::BatchMajor, Layout::FeatureMajor};
    // In each 70 seeds the batch takes every value to 70, and each side every remainder of two vectors.
    for (unsigned seed = 0; seed < 70 * 18 && !HasFailure(); seed++) {
        std::mt19937 random(seed);
        const auto side = [&](unsigned step) {
            constexpr std::array starts = {0, 0, 32, 240};
            return starts.at(random() % starts.size()) + 1 + static_cast<int>(seed * step % 35);
        };
        const int rows = side(1);
        const int columns = side(3) + (seed % 29 == 0 ? 2030 : 0);
        const double density = random() % 2 == 0 ? 0.3 : 0.04;
        const Type type = types.at(random() % types.size());
        const Layout inputs = layouts.at(random() % 2);
        const Layout outputs = random() % 4 == 0 ? layouts.at(random() % 2) : inputs;
        const Tail tail{rows,    columns,          1 + static_cast<int>((seed + seed / 70) % 70), density, type, inputs,
                        outputs, random() % 4 != 0};
        const CpuLimit limit(seed / 70);
        SCOPED_TRACE(testing::Message() << "seed " << seed << ": " << rows << "x" << columns << ", batch " << tail.batch
                                        << ", at most " << limit.name);
        expect_inside(tail, seed);
    }
}

}  // namespace
}  // namespace spillway::sparse::test
