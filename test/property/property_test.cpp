// Random pipelines and schedules give the CPU's values, unless stock Halide can't compile them either.

#include <csignal>
#include <regex>

#include <unistd.h>

#include "lowering/pass.h"
#include "property/poison.h"
#include "property/random_pipeline.h"

namespace spillway::test {
namespace {

unsigned setting(const char *name, unsigned otherwise) {
    const char *text = std::getenv(name);
    return text != nullptr ? static_cast<unsigned>(std::stoul(text)) : otherwise;
}

using Draw = RandomPipeline (*)(unsigned seed, bool stock);

std::string running_schedule;

void print_schedule_and_die(int signal) {
    const ssize_t written = write(STDERR_FILENO, running_schedule.data(), running_schedule.size());
    _exit(written > 0 ? 128 + signal : 1);
}

/** A budget below one slot is refused by design, with the bytes needed. It is then raised to them. */
testing::AssertionResult computes_within_budget(const RandomPipeline &drawn) {
    const std::regex too_low(R"(needs (\d+) bytes, but max_pool_bytes is (\d+)(, divided among (\d+))?)");
    for (Options options = drawn.options;;) {
        release_pools();
        testing::AssertionResult result = pooled_computes(drawn.output, drawn.expected, drawn.target, options);
        const int64_t pooled = release_pools();
        const std::string message = result.message();
        std::smatch found;
        if (!std::regex_search(message, found, too_low)) {
            const bool is_over = options.max_pool_bytes > 0 && pooled > options.max_pool_bytes;
            return result && is_over ? testing::AssertionFailure() << "the pools took " << pooled << " bytes" : result;
        }
        const int64_t needed = std::stoll(found[1]) * (found[4].matched ? std::stoll(found[4]) : 1);
        if (needed <= options.max_pool_bytes) {
            return result;
        }
        options.max_pool_bytes = needed;
    }
}

std::string error_from_stock_halide(Draw draw, unsigned seed, const Target &target) {
    Func output = draw(seed, true).output;
    return error_of([&] {
        const bool has_no_device = target.has_feature(Target::CUDA) && !on_cuda();
        has_no_device ? void(output.compile_to_module(output.infer_arguments(), "stock", target))
                      : output.compile_jit(target);
    });
}

/** As opposed to an internal error, or a driver's. */
bool is_a_users_mistake(const RandomPipeline &drawn) {
    try {
        lowered(drawn.output, drawn.target, drawn.options);
    } catch (const Halide::Error &error) {
        return dynamic_cast<const CompileError *>(&error) != nullptr;
    }
    return false;
}

/** The first words of an error, without the names that differ from one compile to the next. */
std::string gist(const std::string &error) {
    const std::string line = error.substr(0, error.find('\n'));
    return std::regex_replace(line, std::regex(R"(\S*stage_\S*|\$\d+|\bt\d+\S*)"), "_").substr(0, 90);
}

/** The outcome, or else empty with a failure added. */
std::string judge(Draw draw, unsigned seed, const RandomPipeline &drawn) {
    // OpenCL has no lanes, so only CUDA's compiler sees those that are kept.
    if (drawn.features.count("lanes") != 0 && !on_cuda()) {
        const std::string error = error_of([&] { lowered(drawn.output, cuda(), drawn.options); });
        if (!error.empty() && error_from_stock_halide(draw, seed, cuda()).empty()) {
            ADD_FAILURE() << "seed " << seed << " on CUDA: " << error << "\n" << drawn.code;
            return "";
        }
    }
    const testing::AssertionResult result = computes_within_budget(drawn);
    const std::string faults = take_faults();
    if (result && faults.empty()) {
        return "right";
    }
    std::string message = faults + result.message();
    if (faults.empty() && message.find("rror") != std::string::npos) {
        const std::string stock_error = error_from_stock_halide(draw, seed, drawn.target);
        const bool is_ours = message.find("Spillway") != std::string::npos;
        if (!stock_error.empty() && (is_ours || gist(stock_error) == gist(message) || is_a_users_mistake(drawn))) {
            return "refused, as by stock Halide: " + gist(message);
        }
        message += stock_error.empty() ? "" : "Stock Halide fails in another way: " + stock_error;
    }
    ADD_FAILURE() << "seed " << seed << ": " << message.substr(0, 1500) << "\n" << drawn.code;
    return "";
}

void judge_seeds(Draw draw, unsigned usual_count) {
    const unsigned first = setting("SPILLWAY_FIRST_SEED", 0);
    const unsigned count = setting("SPILLWAY_SEEDS", usual_count);
    const std::string driver = device_name();
    for (const int signal : {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL}) {
        std::signal(signal, print_schedule_and_die);
    }
    const Poison poison;
    std::map<std::string, unsigned> outcomes;
    for (unsigned seed = first; seed < first + count; seed++) {
        std::cout << "seed " << seed << std::endl;  // so that a report from Oclgrind has one
        running_schedule = "seed " + std::to_string(seed) + " crashed in stock Halide\n";
        RandomPipeline drawn;
        if (const std::string error = error_of([&] { drawn = draw(seed, false); }); !error.empty()) {
            ADD_FAILURE() << "seed " << seed << ": stock Halide fails on what was drawn: " << error;
            continue;
        }
        running_schedule = "seed " + std::to_string(seed) + " crashed\n" + drawn.code;
        std::cout << (count == 1 ? drawn.code : "");
        const std::string outcome = judge(draw, seed, drawn);
        std::cout << (outcome.empty() || outcome == "right" ? "" : "  " + outcome + "\n");
        outcomes[outcome.empty() ? "failed" : outcome]++;
    }
    std::cout << "On " << driver << ":\n";
    for (const auto &[outcome, times] : outcomes) {
        std::cout << times << " " << outcome << "\n";
    }
    EXPECT_GE(outcomes["right"], count * 3 / 4);
}

using Property = OnGpu;

TEST_F(Property, RandomSchedulesEqualTheCpu) {
    judge_seeds(random_pipeline, 60);
}

TEST_F(Property, RaggedKernelsEqualTheCpu) {
    judge_seeds(random_ragged_kernel, 30);
}

TEST(PropertyOnCpu, RaggedTasksEqualTheReference) {
    judge_seeds(random_ragged_tasks, 60);
}

TEST(PropertyOnCpu, SlidingWindowsEqualTheReference) {
    judge_seeds(random_window, 60);
}

TEST(PropertyDraws, HaveEveryRaggedFeatureAndFuncsThatAreShortenedAndFuncsThatCannotBe) {
    std::set<std::string> features;
    int shortened = 0;
    int obstructed = 0;
    for (unsigned seed = 0; seed < 60; seed++) {
        RandomPipeline drawn = random_ragged_tasks(seed);
        features.merge(drawn.features);
        enable(drawn.output);
        for (const auto &[func, mark] : lowering::find_pass(drawn.output.custom_lowering_passes())->marks) {
            shortened += mark.ragged.sized.empty() ? 0 : 1;
            obstructed += mark.ragged.obstacle.empty() ? 0 : 1;
        }
    }
    EXPECT_GE(shortened, 30);
    EXPECT_GE(obstructed, 6);
    EXPECT_THAT(features, testing::UnorderedElementsAre("parameters", "division", "negation", "reversal", "diagonals",
                                                        "selects", "promises", "extreme ends", "ends that fall",
                                                        "several consumers", "scans", "fused rows", "vectorized rows",
                                                        "partial tiles", "StrictFloat"));
}

TEST(PropertyDraws, CoverEveryFeatureInTheQuickShare) {
    std::set<std::string> features;
    int in_registers = 0;
    for (unsigned seed = 0; seed < 60; seed++) {
        const RandomPipeline drawn = random_pipeline(seed);
        features.insert(drawn.features.begin(), drawn.features.end());
        if (drawn.features.count("accumulators") != 0) {
            const auto is_accumulator = [](const Internal::Allocate *op) {
                return Internal::starts_with(op->name, "spillway.allocation");
            };
            in_registers +=
                count_nodes<Internal::Allocate>(lowered(drawn.output, opencl(), drawn.options), is_accumulator) > 0 ? 1
                                                                                                                    : 0;
        }
    }
    EXPECT_GE(in_registers, 5);
    EXPECT_THAT(features, testing::UnorderedElementsAre("later stages", "specializations", "atomics", "async", "lanes",
                                                        "budgets", "loaded sizes", "oversized blocks",
                                                        "unmarked Funcs under default Options", "accumulators",
                                                        "options for one kernel"));
}

}  // namespace
}  // namespace spillway::test
