// Random pipelines and schedules give the CPU's values, or an error that says why not.

#include "support/random_pipeline.h"

namespace spillway::test {
namespace {

unsigned setting(const char *name, unsigned otherwise) {
    const char *text = std::getenv(name);
    return text != nullptr ? static_cast<unsigned>(std::stoul(text)) : otherwise;
}

/** The start of an error, before any name that differs from one compile to the next. */
std::string gist(const std::string &error) {
    return error.substr(0, std::min<size_t>(error.find('\n'), 45));
}

bool stock_halide_fails_alike(unsigned seed, const std::string &error) {
    RandomPipeline stock = random_pipeline(seed, true);
    // Only the driver's errors need a run, which with Heap's faults could otherwise crash.
    const bool needs_run = error.find("clBuildProgram") != std::string::npos;
    return gist(error) == gist(needs_run ? computes(stock.output, stock.expected, stock.target).message()
                                         : error_of([&] { stock.output.compile_jit(stock.target); }));
}

/** Halide 21 has faults of its own in sliding windows, wherever they are stored. This runs the same
 * loops serially on the CPU, with neither Spillway nor Heap's faults. */
bool stock_halide_is_wrong(unsigned seed) {
    RandomPipeline stock = random_pipeline(seed, true);
    for (auto &[name, func] : Internal::build_environment({stock.output.function()})) {
        func.schedule().memory_type() = Halide::MemoryType::Auto;
        for (int stage = 0; stage <= static_cast<int>(func.updates().size()); stage++) {
            for (Internal::Dim &dim : (stage == 0 ? func.definition() : func.update(stage - 1)).schedule().dims()) {
                if (Internal::is_gpu(dim.for_type)) {
                    dim.for_type = Internal::ForType::Serial;
                    dim.device_api = DeviceAPI::None;
                }
            }
        }
    }
    return std::string(computes(stock.output, stock.expected, cpu()).message()).find("values are wrong") !=
           std::string::npos;
}

/** PoCL 3.1 miscompiles some updates of byte vectors, with or without Spillway. */
bool device_gives_stock_the_same_wrong_values(unsigned seed, const std::string &mismatch) {
    RandomPipeline stock = random_pipeline(seed, true);
    return computes(stock.output, stock.expected, stock.target).message() == mismatch;
}

using Property = OnOpenCl;

TEST_F(Property, RandomSchedulesEqualTheCpu) {
    const unsigned first = setting("SPILLWAY_FIRST_SEED", 0);
    const unsigned count = setting("SPILLWAY_SEEDS", 30);
    std::map<std::string, unsigned> outcomes;
    for (unsigned seed = first; seed < first + count; seed++) {
        const RandomPipeline drawn = random_pipeline(seed);
        std::cout << "seed " << seed << std::endl;  // so that a crash or a report from Oclgrind has one
        const testing::AssertionResult result =
            pooled_computes(drawn.output, drawn.expected, drawn.target, drawn.options);
        const std::string message = result.message();
        const bool is_error = message.find("Error") != std::string::npos;
        if (result) {
            outcomes["equal the CPU"]++;
        } else if (message.find("remove their store_in(GPUShared)") != std::string::npos) {
            outcomes["refused: GPUShared does not fit the drawn limit"]++;
        } else if (message.find("varies along a serial loop of the block") != std::string::npos) {
            outcomes["refused: a thread's size varies along a serial loop of the block"]++;
        } else if (is_error && stock_halide_fails_alike(seed, message)) {
            outcomes["refused by stock Halide too: " + gist(message)]++;
        } else if (!is_error && stock_halide_is_wrong(seed)) {
            outcomes["wrong in stock Halide too, run serially on the CPU"]++;
        } else if (!is_error && device_gives_stock_the_same_wrong_values(seed, message)) {
            outcomes["wrong on this device, where stock Halide gets the same wrong values"]++;
        } else {
            ADD_FAILURE() << "seed " << seed << ": " << message << "\n" << drawn.description;
        }
    }
    for (const auto &[outcome, times] : outcomes) {
        std::cout << times << " " << outcome << "\n";
    }
    EXPECT_GE(outcomes["equal the CPU"], count * 2 / 3);
}

}  // namespace
}  // namespace spillway::test
