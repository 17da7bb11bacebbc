#include <spillway/compare.h>

#include <cstring>
#include <filesystem>
#include <numeric>
#include <sstream>

#include "compare/meter.h"
#include "compare/probes.h"
#include "compare/process.h"
#include "compare/values.h"
#include "lowering/ir/ir.h"
#include "report/measurement_json.h"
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

struct CompiledVariant {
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

    CompiledVariant prepare(const ScheduleVariant &variant, Measurement &row) {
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

    /** On CUDA, one variant's bad address fails every later run of the process, so their rows would be unfair. */
    void require_working_device() const {
        Measurement probe;
        attempt(probe, [&] {
            const Halide::Var x;
            Halide::Func tiny;
            tiny(x) = x;
            tiny.gpu_blocks(x).realize({1}, target);
        });
        if (!probe.problem.empty()) {
            throw std::runtime_error(probe.problem);
        }
    }

    /** Fills in the rows of the chosen variants, which take turns. */
    void measure(const std::vector<ScheduleVariant> &variants, const std::vector<size_t> &chosen,
                 std::vector<Measurement> &rows, const std::function<void(size_t)> &progress) {
        std::vector<size_t> timed;
        std::vector<Tuning> tunings;
        std::vector<std::function<void()>> runs;
        for (const size_t i : chosen) {
            progress(i);
            attempt(rows[i], [&] {
                CompiledVariant compiled = prepare(variants[i], rows[i]);
                timed.push_back(i);
                tunings.push_back(compiled.tuning);
                runs.emplace_back([this, &row = rows[i], pipeline = compiled.pipeline]() mutable {
                    attempt(row, [&] { run(pipeline); });
                });
            });
        }
        const std::vector<double> seconds = best_times(runs, 0.5, [&](size_t turn) { use_tuning(tunings[turn]); });
        for (size_t turn = 0; turn < timed.size(); turn++) {
            Measurement &row = rows[timed[turn]];
            row.seconds = row.problem.empty() ? seconds[turn] : 0;
        }
        release_pools();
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

/** A forked process has only the thread that forked it, so a GPU's driver or a pool of threads would hang there.
 * Halide's own pool is stopped first, and starts again when it is next needed. */
bool can_fork() {
    const Halide::Target host = Halide::get_host_target().with_feature(Halide::Target::JIT);
    for (const auto &runtime : Halide::Internal::JITSharedRuntime::get(nullptr, host, false)) {
        if (const auto stop = runtime.exports().find("halide_shutdown_thread_pool"); stop != runtime.exports().end()) {
            reinterpret_cast<void (*)()>(stop->second.address)();
        }
    }
    // A thread is still listed for a moment after it has been joined.
    for (int tries = 0; tries < 50; tries++) {
        std::error_code error;
        if (std::distance(std::filesystem::directory_iterator("/proc/self/task", error), {}) == 1) {
            return true;
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return false;
}

}  // namespace

Comparison compare(const Halide::Pipeline &reference, const std::vector<ScheduleVariant> &variants,
                   const std::vector<int> &sizes, const Halide::Target &target, const CompareOptions &options) {
    if (!comparing::is_defined(reference) || options.tolerance < 0) {
        lowering::refuse("compare needs a defined reference, and a tolerance of 0 or more.");
    }
    // Halide numbers the Funcs that share a name.
    const std::string output = reference.outputs().front().name();
    const std::string name = options.name.empty() ? output.substr(0, output.rfind('$')) : options.name;
    release_pools();
    Bench bench(reference, sizes, target, options.tolerance);
    std::vector<Measurement> blank;
    // The caller's functions run here, so that what they change is seen.
    std::vector<ScheduleVariant> built = variants;
    for (ScheduleVariant &variant : built) {
        attempt(blank.emplace_back(Measurement{name, variant.name, ""}), [&] {
            variant.build = [pipeline = variant.build ? variant.build() : Halide::Pipeline()] { return pipeline; };
        });
    }
    const auto progress = [&](size_t i) {
        if (options.progress) {
            options.progress(variants[i].name);
        }
    };
    Comparison comparison{blank};
    std::vector<size_t> all(variants.size());
    std::iota(all.begin(), all.end(), 0);
    if (!can_fork()) {
        bench.measure(built, all, comparison.rows, progress);
        return comparison;
    }

    const auto measure_apart = [&](const std::vector<size_t> &chosen) {
        const auto work = [&](const comparing::Send &send) {
            bench.measure(built, chosen, blank, [&](size_t i) { send({{"index", i}}); });
            if (chosen.size() > 1 && target.has_gpu_feature()) {
                bench.require_working_device();
            }
            for (const size_t i : chosen) {
                send({{"index", i}, {"row", blank[i]}});
            }
        };
        const auto receive = [&](const text::Json &message) {
            const size_t i = message.at("index");
            if (!message.contains("row")) {
                return progress(i);
            }
            comparison.rows[i] = message.at("row");
            // JSON has changed any bytes of the names that are not UTF-8.
            std::tie(comparison.rows[i].pipeline, comparison.rows[i].variant) = std::pair(name, variants[i].name);
        };
        return comparing::run_in_process(work, receive).problem;
    };
    if (!measure_apart(all).empty()) {
        // The variant that was running may only have met another's damage, so each runs alone.
        std::vector<size_t> sound;
        for (const size_t i : all) {
            if (const std::string problem = measure_apart({i}); !problem.empty()) {
                comparison.rows[i] = {name, variants[i].name, on_one_line(problem)};
            } else if (comparison.rows[i].problem.empty()) {
                sound.push_back(i);
            }
        }
        // If they can't take turns even now, the times that they had alone stand.
        measure_apart(sound);
    }
    return comparison;
}

}  // namespace spillway
