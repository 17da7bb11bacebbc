// CUDA's arithmetic equals the CPU's. On stock Halide's scalars that proves the interpreter, and on an
// enabled pipeline's vectors it proves that we mend what Halide's back end gets wrong.

#include <random>

#include "support/halide_test.h"

namespace spillway::test {
namespace {

using Operations = std::vector<std::pair<const char *, Expr>>;

constexpr int points = 1024;

/** Integers of every magnitude, often equal, and the ends of their range. Floats from 1/16 to 16, of either sign. */
Buffer<> operand(Type type, unsigned seed) {
    std::mt19937_64 random(seed);
    Buffer<int64_t> bits(points);
    bits.for_each_element([&](int i) {
        const uint64_t sign = uint64_t{1} << (type.bits() - 1);
        const std::array<uint64_t, 6> ends = {0, 1, 2, ~uint64_t{0}, sign, sign - 1};
        bits(i) = i % 4 == 0 ? static_cast<int64_t>(ends.at(random() % ends.size()))
                             : static_cast<int64_t>(random()) >> (random() % 64);
    });
    const Var x;
    Func values;
    const Expr real = cast<float>(bits(x) % 4080 + 16) / select(bits(x) < 0, -256, 256);
    values(x) = cast(type, type.is_float() ? real : bits(x));
    Buffer<> buffer = values.realize({points}, cpu());
    buffer.set_host_dirty();
    return buffer;
}

/** Halide takes wide signed integers never to overflow. */
Expr small(const Expr &a) {
    return a.type().is_int() && a.type().bits() >= 32 ? a >> (a.type().bits() / 2) : a;
}

Operations common_operations(const Expr &a, const Expr &b) {
    return {{"+", small(a) + small(b)},
            {"-", small(a) - small(b)},
            {"*", small(a) * small(b)},
            {"/", small(a) / b},
            {"min", min(a, b)},
            {"max", max(a, b)},
            {"<", select(a < b, a, 9)},
            {"<=", select(a <= b, 9, b)},
            {"==", select(a == b, 9, b)},
            {"< 3", select(a < 3, a, b)},
            {"abs", a.type().is_uint() ? a : abs(a)},
            {"to float", cast<float>(a)},
            {"to double", cast<double>(a)}};
}

Operations integer_operations(const Expr &a, const Expr &b) {
    const Type type = a.type();
    const Expr count = cast(type.with_code(Type::UInt), b & (type.bits() - 1));
    return {{"%", small(a) % b},
            {"/ 7", a / 7},
            {"% 10", a % 10},
            {"bits", (a & b) ^ (~a | 5)},
            {"<<", small(a) << count / 2},
            {">>", a >> count},
            {">> 3", (a >> 3) & 15},
            {"popcount", popcount(a)},
            {"leading zeros", count_leading_zeros(a)},
            {"trailing zeros", count_trailing_zeros(a)},
            {"absd", absd(a, b)},
            {"saturating_add", saturating_add(a, b)},
            {"saturating_sub", saturating_sub(a, b)},
            {"halving_add", halving_add(a, b)},
            {"clamp", clamp(a, Internal::make_const(type, 3), Internal::make_const(type, 100))},
            {"to int8", saturating_cast<int8_t>(a)},
            {"widened", cast<int64_t>(small(a)) * cast<int16_t>(b)}};
}

Operations float_operations(const Expr &a, const Expr &b) {
    Operations operations = {
        {"fma", a * b + 300}, {"floor", floor(a)},          {"ceil", ceil(a)}, {"round", round(a)},
        {"trunc", trunc(a)},  {"to int", cast<int>(a * 9)}, {"-a", -a},        {"to uint8", cast<uint8_t>(abs(a) * 9)}};
    if (a.type().bits() == 32) {
        operations.insert(operations.end(), {{"sqrt", sqrt(abs(a))},
                                             {"exp", exp(a)},
                                             {"log", log(abs(a) + 2)},
                                             {"pow", pow(abs(a), b / 8)},
                                             {"sin", sin(a) + 2},
                                             {"tanh", tanh(a)}});
    }
    return operations;
}

class Arithmetic : public OnCuda, public testing::WithParamInterface<Type> {
protected:
    /** A Tuple with an element for each operation, so that there is one kernel to compile. */
    void expect_equals_cpu(int lanes, bool is_enabled, const Target &target) {
        const Expr a = operand(GetParam(), 1)(x);
        const Expr b = operand(GetParam(), 2)(x);
        Operations operations = common_operations(a, b);
        const Operations more = GetParam().is_float() ? float_operations(a, b) : integer_operations(a, b);
        operations.insert(operations.end(), more.begin(), more.end());
        std::vector<Expr> values;
        for (const auto &[name, value] : operations) {
            values.push_back(value.type().is_float() ? cast<float>(value) : value);
        }
        Func out("out");
        out(x) = Tuple(values);
        const Realization expected = Pipeline(out).realize({points}, cpu());
        out.bound(x, 0, points).split(x, x, xt, lanes).vectorize(xt).gpu_tile(x, xo, xi, 48, guard);
        if (is_enabled) {
            enable(out);
        }
        Realization actual(std::vector<Buffer<>>(1));
        ASSERT_EQ(error_of([&] { actual = out.realize({points}, target); }), "") << "in vectors of " << lanes;
        for (size_t i = 0; i < operations.size(); i++) {
            EXPECT_TRUE(same_values(actual[i], expected[i])) << operations[i].first << " in vectors of " << lanes;
        }
    }
};

TEST_P(Arithmetic, OfStockHalidesScalars) {
    expect_equals_cpu(1, false, cuda());
    if (GetParam().bits() == 32) {
        expect_equals_cpu(1, false, cpu().with_feature(Target::CUDA).with_feature(Target::CUDACapability50));
    }
}

TEST_P(Arithmetic, OfAnEnabledPipelinesVectors) {
    expect_equals_cpu(GetParam().bits() == 64 ? 2 : 4, true, cuda());
}

INSTANTIATE_TEST_SUITE_P(, Arithmetic,
                         testing::Values(Int(8), UInt(8), Int(16), UInt(16), Int(32), UInt(32), Int(64), UInt(64),
                                         Float(32), Float(64)),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace spillway::test
