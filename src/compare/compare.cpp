#include <spillway/compare.h>

#include <cstring>
#include <sstream>

#include "compare/meter.h"
#include "compare/probes.h"
#include "compare/values.h"
#include "lowering/ir/ir.h"
#include "support/timing.h"

namespace spillway {
namespace {

using Halide::Buffer;
using Halide::Realization;

std::string on_one_line(const std::string &message) {
    std::istringstream words(message);
    std::string line;
    for (std::string word; words >> word;) {
        line += (line.empty() ? "" : " ") + word;
    }
    return line.empty() ? "failed with no message" : line;
}

/** Runs `action` unless the row has failed already, and records its failure. */
void attempt(Measurement &row, const std::function<void()> &action) {
    try {
        if (row.problem.empty()) {
            action();
        }
    } catch (const Halide::Error &error) {
        row = {row.pipeline, row.variant, on_one_line(error.what())};
    } catch (const std::exception &error) {
        row = {row.pipeline, row.variant, on_one_line(error.what())};
    }
}

Realization allocate(const Halide::Pipeline &pipeline, const std::vector<int> &sizes) {
    std::vector<Buffer<>> buffers;
    for (const Halide::Func &output : pipeline.outputs()) {
        if (output.dimensions() != static_cast<int>(sizes.size()) ||
            std::any_of(sizes.begin(), sizes.end(), [](int size) { return size < 1; })) {
            lowering::refuse("compare needs a positive size for each dimension of Func " + output.name() + ".");
        }
        for (const Halide::Type &type : output.types()) {
            buffers.emplace_back(type, sizes);
        }
    }
    return Realization(std::move(buffers));
}

struct Contender {
    Halide::Pipeline pipeline;
    /** Variants that differ only in being tuned have the same code, so they can't share one Tuning. */
    Tuning tuning;
};

class Bench {
public:
    Bench(Halide::Pipeline reference, const std::vector<int> &sizes, const Halide::Target &chosen, double allowed)
        : target(chosen), tolerance(allowed), expected(allocate(reference, sizes)), output(allocate(reference, sizes)) {
        reference.realize(expected, Halide::get_host_target());
        for (size_t i = 0; i < expected.size(); i++) {
            typical.push_back(comparing::typical_magnitude(*expected[i].raw_buffer()));
        }
        // The first compile for a target also builds its runtime, which no variant should pay for.
        Halide::Func first;
        first() = 0;
        first.compile_jit(target);
    }

    Bench(const Bench &) = delete;
    Bench &operator=(const Bench &) = delete;

    ~Bench() {
        use_tuning(callers_tuning);
    }

    Contender prepare(const ScheduleVariant &variant, Measurement &row) {
        Halide::Pipeline pipeline;
        row.compile_seconds = seconds_of([&] {
            pipeline = comparing::with_probes(variant);
            pipeline.compile_jit(target);
        });
        use_tuning(callers_tuning);
        if (variant.is_tuned) {
            tune([&] {
                run(pipeline);
                return 0;
            });
        }
        check(pipeline);
        Halide::JITUserContext metered;
        metered.handlers.custom_malloc = [](Halide::JITUserContext *, size_t bytes) {
            return comparing::metered_malloc(bytes);
        };
        metered.handlers.custom_free = [](Halide::JITUserContext *, void *memory) { comparing::metered_free(memory); };
        comparing::meter([&] { run(pipeline, &metered); }, row);
        return {pipeline, current_tuning()};
    }

    double time(Contender &contender) {
        use_tuning(contender.tuning);
        return seconds_of([&] { run(contender.pipeline); });
    }

private:
    void run(Halide::Pipeline &pipeline, Halide::JITUserContext *context = nullptr) {
        pipeline.realize(context, output, target);
        for (size_t i = 0; i < output.size(); i++) {
            if (output[i].device_sync() != 0) {
                throw std::runtime_error("the device failed");
            }
        }
    }

    void check(Halide::Pipeline &pipeline) {
        for (size_t i = 0; i < output.size(); i++) {
            // So that it can't pass on the last variant's result.
            std::memset(output[i].data(), 0x7B, output[i].size_in_bytes());
            output[i].set_device_dirty(false);
            output[i].set_host_dirty();
        }
        run(pipeline);
        for (size_t i = 0; i < output.size(); i++) {
            output[i].copy_to_host();
            const std::string wrong =
                comparing::difference(*output[i].raw_buffer(), *expected[i].raw_buffer(), typical[i], tolerance);
            if (!wrong.empty()) {
                throw std::runtime_error(wrong);
            }
        }
    }

    Halide::Target target;
    double tolerance;
    Realization expected;
    std::vector<double> typical;
    Realization output;
    const Tuning callers_tuning = current_tuning();
};

}  // namespace

Comparison compare(const Halide::Pipeline &reference, const std::vector<ScheduleVariant> &variants,
                   const std::vector<int> &sizes, const Halide::Target &target, const CompareOptions &options) {
    if (!comparing::is_defined(reference) || options.tolerance < 0) {
        lowering::refuse("compare needs a defined reference, and a tolerance of 0 or more.");
    }
    // Halide numbers the Funcs that share a name.
    const std::string output = reference.outputs().front().name();
    const std::string name = options.name.empty() ? output.substr(0, output.rfind('$')) : options.name;
    Bench bench(reference, sizes, target, options.tolerance);
    Comparison comparison;
    std::vector<Contender> contenders(variants.size());
    for (size_t i = 0; i < variants.size(); i++) {
        if (options.progress) {
            options.progress(variants[i].name);
        }
        Measurement &row = comparison.rows.emplace_back(Measurement{name, variants[i].name, ""});
        attempt(row, [&] { contenders[i] = bench.prepare(variants[i], row); });
    }

    constexpr int least_turns = 3;
    constexpr int most_turns = 200;
    const double enough_seconds = static_cast<double>(variants.size());
    double spent = 0;
    for (int turn = 0; turn < least_turns || (turn < most_turns && spent < enough_seconds); turn++) {
        for (size_t i = 0; i < variants.size(); i++) {
            Measurement &row = comparison.rows[i];
            attempt(row, [&] {
                const double seconds = bench.time(contenders[i]);
                row.seconds = turn == 0 ? seconds : std::min(row.seconds, seconds);
                spent += seconds;
            });
        }
    }
    release_pools();
    return comparison;
}

}  // namespace spillway
