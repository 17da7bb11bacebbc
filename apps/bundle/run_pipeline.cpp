// The worker for the AOT pipelines. A request is a case's index. It is checked, and timed unless it is only a check.
// usage: run_pipeline BUNDLE_FOLDER opencl|cuda SCRATCH_FOLDER

#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>
#include <iostream>

#include <HalideBuffer.h>
#include <HalideRuntimeCuda.h>
#include <HalideRuntimeOpenCL.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <spillway/runtime.h>
#include <spillway/tune.h>

#include "bundle/case.h"
#include "bundle/data_file.h"
#include "bundle/serve.h"
#include "compare/meter.h"
#include "compare/values.h"
#include "report/measurement_json.h"
#include "support/output_file.h"
#include "support/timing.h"
#include "workloads/fill.h"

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

Buffer allocate(const Argument &argument) {
    const halide_type_t type(static_cast<halide_type_code_t>(argument.type_code), static_cast<uint8_t>(argument.bits));
    auto buffer = workloads::allocate_even_if_empty<Buffer>(type, argument.sizes);
    // So that nothing passes by leaving its output alone.
    std::memset(buffer.data(), 0x7B, bytes_of(buffer));
    buffer.set_host_dirty();
    return buffer;
}

void read_into(Buffer &buffer, const fs::path &path) {
    if (!std::ifstream(path, std::ios::binary)
             .read(static_cast<char *>(buffer.data()), static_cast<std::streamsize>(bytes_of(buffer)))) {
        throw std::runtime_error("could not read " + path.string());
    }
}

Buffer load(const Argument &argument, const fs::path &data) {
    Buffer buffer = allocate(argument);
    if (argument.file.empty()) {
        workloads::fill_random(*buffer.raw_buffer(), argument.limit);
    } else {
        read_data(data / argument.file, buffer.data(), bytes_of(buffer));
    }
    return buffer;
}

class Invocation {
public:
    Invocation(const Call &call, const Argument &shape, const fs::path &data, const halide_device_interface_t *device)
        : output(allocate(shape)),
          function(reinterpret_cast<int (*)(void **)>(dlsym(RTLD_DEFAULT, (call.function + "_argv").c_str()))) {
        if (function == nullptr) {
            throw std::runtime_error("the bundle lacks " + call.function);
        }
        for (const Argument &argument : call.inputs) {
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

/** The variants of a pipeline share one run of its reference. */
Buffer expected_of(const Case &chosen, const fs::path &data, const fs::path &cache) {
    if (chosen.reference.function.empty()) {
        return load(chosen.expected, data);
    }
    const fs::path kept = cache / (chosen.reference.function + nlohmann::json(chosen.expected.sizes).dump());
    if (fs::exists(kept)) {
        Buffer expected = allocate(chosen.expected);
        read_into(expected, kept);
        return expected;
    }
    Invocation reference(chosen.reference, chosen.expected, data, nullptr);
    reference.run();
    write_file(kept, {static_cast<char *>(reference.output.data()), bytes_of(reference.output)});
    return reference.output;
}

Measurement measure(const Case &chosen, const fs::path &data, const fs::path &cache,
                    const halide_device_interface_t *device) {
    const Buffer expected = expected_of(chosen, data, cache);
    Invocation invocation(chosen.call, chosen.expected, data, device);
    use_tuning({});
    if (chosen.is_tuned) {
        tune([&] {
            invocation.run();
            return 0;
        });
    }
    invocation.run();
    check(invocation.output.copy_to_host());
    Measurement row{chosen.pipeline, chosen.variant,
                    comparing::difference(*invocation.output.raw_buffer(), *expected.raw_buffer(),
                                          comparing::typical_magnitude(*expected.raw_buffer()), 1e-4)};
    if (row.problem.empty() && !is_check(chosen.role)) {
        row.compile_seconds = chosen.compile_seconds;
        comparing::meter([&] { row.seconds = seconds_of([&] { invocation.run(); }); }, row);
        // Short kernels go in bursts, so that waiting for the device is not most of their time.
        const int burst = row.seconds < 5e-3 ? 20 : 1;
        const int turns = std::min(static_cast<int>(0.2 / row.seconds / burst), 10);
        row.seconds = std::min(row.seconds, best_times({[&] { invocation.run(burst); }}, turns).front() / burst);
    }
    return row;
}

/** Each case starts with the device as empty as a new process would. */
void release_memory() {
    release_pools();
    const bool was_reusing = halide_can_reuse_device_allocations(nullptr);
    check(halide_reuse_device_allocations(nullptr, false));
    check(halide_reuse_device_allocations(nullptr, was_reusing));
}

/** The kernels' text would take half of the bundle. It is unpacked into memory, since the folder may be read-only. */
void load_compressed_library(const fs::path &path) {
    const std::unique_ptr<gzFile_s, int (*)(gzFile)> from(gzopen(path.c_str(), "rb"), gzclose);
    const int to = memfd_create(path.filename().c_str(), MFD_CLOEXEC);
    std::vector<char> piece(size_t{1} << 20);
    int count = -1;
    while (from && (count = gzread(from.get(), piece.data(), static_cast<unsigned>(piece.size()))) > 0 &&
           write(to, piece.data(), static_cast<size_t>(count)) == count) {
    }
    int status = Z_OK;
    gzerror(from.get(), &status);
    if (count != 0 || status != Z_OK) {
        throw std::runtime_error(path.string() + " can't be unpacked");
    }
    if (dlopen(("/proc/self/fd/" + std::to_string(to)).c_str(), RTLD_LAZY | RTLD_GLOBAL) == nullptr) {
        throw std::runtime_error(dlerror());
    }
}

}  // namespace
}  // namespace spillway::bundle

int main(int argc, char **argv) try {
    using namespace spillway::bundle;
    if (argc != 4) {
        throw std::invalid_argument("use the bundle's run script");
    }
    const fs::path data = fs::path(argv[1]) / "data";
    const std::string api = argv[2];
    const std::vector<Case> cases = read_cases(argv[1], api);
    load_compressed_library(fs::path(argv[1]) / "lib" / ("libcases_" + api + ".so.gz"));
    halide_set_error_handler([](void *, const char *message) { halide_message += message; });
    const auto *device = api == "cuda" ? halide_cuda_device_interface() : halide_opencl_device_interface();
    serve([&](const spillway::text::Json &index) {
        const spillway::Measurement row = measure(cases.at(index), data, argv[3], device);
        release_memory();
        return Reply{row, row.problem};
    });
    // Halide's runtime would release its programs after the driver has gone.
    std::_Exit(0);
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
