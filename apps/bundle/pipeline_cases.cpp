// Checks and times the AOT pipelines.

#include <cstring>
#include <deque>

#include <HalideBuffer.h>
#include <HalideRuntimeCuda.h>
#include <HalideRuntimeOpenCL.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <spillway/runtime.h>
#include <spillway/tune.h>

#include "bundle/aot_pipeline.h"
#include "bundle/cases.h"
#include "compare/meter.h"
#include "compare/values.h"
#include "pipelines/fill.h"
#include "report/measurement_json.h"
#include "support/timing.h"

namespace spillway::bundle {
namespace {

namespace fs = std::filesystem;
using Buffer = Halide::Runtime::Buffer<>;

std::string halide_message;

void check(int code) {
    if (code != 0) {
        throw std::runtime_error(halide_message.empty() ? "Halide's error " + std::to_string(code) : halide_message);
    }
}

size_t bytes_of(const Buffer &buffer) {
    return buffer.number_of_elements() * static_cast<size_t>(buffer.type().bytes());
}

Buffer allocate(const AotArgument &argument) {
    const halide_type_t type(static_cast<halide_type_code_t>(argument.type_code), static_cast<uint8_t>(argument.bits));
    auto buffer = workloads::allocate_even_if_empty<Buffer>(type, argument.sizes);
    // So that nothing passes by leaving its output alone.
    std::memset(buffer.data(), 0x7B, bytes_of(buffer));
    buffer.set_host_dirty();
    return buffer;
}

Buffer load(const AotArgument &argument, const fs::path &data) {
    Buffer buffer = allocate(argument);
    if (argument.file.empty()) {
        workloads::fill_random(*buffer.raw_buffer(), argument.limit);
    } else if (read_packed(data / argument.file).copy(static_cast<char *>(buffer.data()), bytes_of(buffer)) !=
               bytes_of(buffer)) {
        throw std::runtime_error((data / argument.file).string() + " is cut short");
    }
    return buffer;
}

class Invocation {
public:
    Invocation(const AotCall &call, const AotArgument &shape, const fs::path &data,
               const halide_device_interface_t *device)
        : output(allocate(shape)),
          function(reinterpret_cast<int (*)(void **)>(dlsym(RTLD_DEFAULT, (call.function + "_argv").c_str()))) {
        if (function == nullptr) {
            throw std::runtime_error("the bundle lacks " + call.function);
        }
        for (const AotArgument &argument : call.inputs) {
            Buffer &buffer = inputs.emplace_back(load(argument, data));
            pointers.push_back(argument.is_scalar ? buffer.data() : buffer.raw_buffer());
            if (argument.residence != Residence::Host) {
                check(buffer.copy_to_device(device));
                std::memset(buffer.data(), 0, bytes_of(buffer));
                buffer.set_device_dirty();
            }
            if (argument.residence == Residence::DeviceOnly) {
                buffer.raw_buffer()->host = nullptr;
            }
        }
        pointers.push_back(output.raw_buffer());
    }

    void run(int times = 1) {
        for (int i = 0; i < times; i++) {
            check(function(pointers.data()));
        }
        check(output.device_sync());
    }

    Buffer output;

private:
    int (*function)(void **);
    std::deque<Buffer> inputs;
    std::vector<void *> pointers;
};

/** The latest reference's result, in memory that the cases' processes share, so that a pipeline's variants need only
 * one run of it. Only the pages that are written take any room. */
struct LatestReference {
    size_t key;
    std::array<char, size_t{1} << 28> bytes;
};

LatestReference *const latest = static_cast<LatestReference *>(
    mmap(nullptr, sizeof(LatestReference), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));

Buffer expected_of(const AotPipeline &chosen, const fs::path &data) {
    if (chosen.reference.function.empty()) {
        return load(chosen.expected, data);
    }
    Invocation reference(chosen.reference, chosen.expected, data, nullptr);
    const size_t bytes = bytes_of(reference.output);
    const size_t key =
        std::hash<std::string>()(chosen.reference.function + nlohmann::json(chosen.expected.sizes).dump());
    const bool has_room = latest != MAP_FAILED && bytes <= latest->bytes.size();
    if (has_room && latest->key == key) {
        std::memcpy(reference.output.data(), latest->bytes.data(), bytes);
        return reference.output;
    }
    reference.run();
    if (has_room) {
        latest->key = 0;
        std::memcpy(latest->bytes.data(), reference.output.data(), bytes);
        latest->key = key;
    }
    return reference.output;
}

/** It is unpacked into memory, since the folder may be read-only. */
void load_library(const fs::path &path) {
    const std::string bytes = read_packed(path);
    const int file = memfd_create(path.filename().c_str(), MFD_CLOEXEC);
    const bool is_whole = write(file, bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size());
    if (!is_whole || dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_LAZY | RTLD_GLOBAL) == nullptr) {
        throw std::runtime_error(is_whole ? dlerror() : "there is no room to unpack " + path.string());
    }
}

/** Throws if the result is wrong. */
Measurement measure(const AotPipeline &chosen, const fs::path &data, const std::string &api) {
    halide_set_error_handler([](void *, const char *message) { halide_message += message; });
    const auto *device = api == "cuda" ? halide_cuda_device_interface() : halide_opencl_device_interface();
    const Buffer expected = expected_of(chosen, data);
    Invocation invocation(chosen.call, chosen.expected, data, device);
    if (chosen.is_tuned) {
        tune([&] {
            invocation.run();
            return 0;
        });
    }
    invocation.run();
    check(invocation.output.copy_to_host());
    const double typical = comparing::typical_magnitude(*expected.raw_buffer());
    const std::string wrong =
        comparing::difference(*invocation.output.raw_buffer(), *expected.raw_buffer(), typical, 1e-4);
    if (!wrong.empty()) {
        throw std::runtime_error(wrong);
    }
    Measurement row{chosen.pipeline, chosen.variant, ""};
    if (!is_check(chosen.role)) {
        row.compile_seconds = chosen.compile_seconds;
        comparing::meter([&] { row.seconds = seconds_of([&] { invocation.run(); }); }, row);
        // Short kernels go in bursts, so that waiting for the device is not most of their time. One run of a long one
        // will do.
        if (const int burst = row.seconds < 5e-3 ? bench::gpu_repeats : 1; row.seconds < 0.1) {
            row.seconds = std::min(row.seconds, best_times({[&] { invocation.run(burst); }}).front() / burst);
        }
    }
    return row;
}

}  // namespace

std::vector<bench::Case> pipeline_cases(const Settings &settings, Purpose purpose) {
    // Once, for every case to inherit.
    [[maybe_unused]] static const bool is_loaded =
        (load_library(settings.bundle / "lib" / ("libcases_" + settings.api + ".so.gz")), true);
    std::vector<bench::Case> cases;
    for (const AotPipeline &each : read_cases(settings.bundle, settings.api)) {
        if (each.role != purpose) {
            continue;
        }
        const auto work = [each, data = settings.bundle / "data", api = settings.api](const bench::Send &send) {
            if (const Measurement row = measure(each, data, api); !is_check(each.role)) {
                send(row);
            }
        };
        bench::Case &added = cases.emplace_back(bench::Case{each.pipeline + ", " + each.variant, "checks", work});
        if (!is_check(purpose)) {
            added.list = purpose == Purpose::Tier ? "tiers" : "schedules";
            added.row_on_failure = Measurement{each.pipeline, each.variant, ""};
            added.may_fail = each.is_baseline;
        }
    }
    return cases;
}

}  // namespace spillway::bundle
