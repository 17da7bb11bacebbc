// The build tool that compiles the kernels which Spillway::Sparse carries. It walks the table of kernels in
// src/sparse/plan, so that the build and the planner can't disagree on which exist.
// usage: compile_kernels TARGET TUNED FOLDER list          writes kernel_table.inc
//        compile_kernels TARGET TUNED FOLDER PART PARTS    writes kernels_PART.a
// TUNED is like BFloat16:8x8,Float32:1x4.

#include <iostream>
#include <sstream>

#include "layer_generator.h"
#include "support/output_file.h"

namespace spillway::sparse::stages {
namespace {

using Halide::Target;

struct Tuned {
    Type type;
    Block block;
};

constexpr std::array back_end_names = {"Baseline", "Avx2", "Avx512", "OpenCL", "Cuda50", "Cuda80"};
/** The name of each Kind's generator, after "sparse_". */
constexpr std::array kind_generators = {
    "product",       "dots",        "bitmap",     "widening",        "gather",      "gather",
    "gather_sums",   "combine",     "grad_relu",  "grad_bias",       "packet_rows", "packet_tiles",
    "packet_unpack", "packet_mend", "copy",       "find_non_finite", "csr_unpack",  "csr_sample",
    "csr_compare",   "csr_forward", "csr_grad_a", "csr_grad_w"};

std::string type_name(Type type) {
    return Halide::Internal::enum_to_string(type_names(), type);
}

/** Kernels.cmake has checked its form. */
std::vector<Tuned> parse_tuned(const std::string &text) {
    std::vector<Tuned> tuned;
    std::istringstream list(text);
    for (std::string type; std::getline(list, type, ':'); list.ignore()) {
        Tuned &each = tuned.emplace_back(Tuned{type_names().at(type), {}});
        (list >> each.block.rows).ignore() >> each.block.columns;
    }
    return tuned;
}

std::string function_name(const Build &build) {
    std::string name = std::string("sparse_") + build.kernel->name + "_" + type_name(build.type) + "_" +
                       std::to_string(build.block.rows) + "x" + std::to_string(build.block.columns) + "_" +
                       back_end_names.at(static_cast<size_t>(build.back_end));
    std::transform(name.begin(), name.end(), name.begin(), [](unsigned char each) { return std::tolower(each); });
    return name;
}

std::vector<Tuned> types_and_blocks(const Forms &forms, const std::vector<Tuned> &tuned) {
    std::vector<Tuned> found = forms.blocks.empty() ? tuned : std::vector<Tuned>();
    for (const Type type : forms.types) {
        for (const Block block : forms.blocks) {
            found.push_back({type, block});
        }
    }
    return found;
}

std::vector<Build> builds_on(const Target &machine, const std::vector<Tuned> &tuned) {
    const bool is_x86 = machine.arch == Target::X86 && machine.bits == 64;
    std::vector<Build> builds;
    std::set<std::string> names;
    for (const KernelRecord &kernel : kernel_table()) {
        for (const Forms &forms : kernel.forms) {
            for (const auto &[type, block] : types_and_blocks(forms, tuned)) {
                for (const BackEnd back_end : forms.back_ends) {
                    const Build build{&kernel, type, block, back_end};
                    const bool needs_x86 = back_end == BackEnd::Avx2 || back_end == BackEnd::Avx512;
                    if ((is_x86 || !needs_x86) && names.insert(function_name(build)).second) {
                        builds.push_back(build);
                    }
                }
            }
        }
    }
    return builds;
}

Target target_for(const Target &machine, BackEnd back_end) {
    constexpr std::array features = {"large_buffers",
                                     "large_buffers-sse41-avx-f16c-fma-avx2",
                                     "large_buffers-sse41-avx-f16c-fma-avx2-avx512-avx512_skylake",
                                     "opencl",
                                     "cuda-cuda_capability_50",
                                     "cuda-cuda_capability_80"};
    return Target(machine.to_string() + "-no_runtime-no_bounds_query-user_context-" +
                  features.at(static_cast<size_t>(back_end)));
}

/** Returns the object's path. */
std::string compile(const Build &build, const Target &machine, const std::string &folder) {
    Halide::Internal::ExecuteGeneratorArgs args;
    args.output_dir = folder;
    args.output_types = {Halide::OutputFileType::object};
    args.targets = {target_for(machine, build.back_end)};
    if (build.kernel->kind >= Kind::PacketMend) {
        args.targets.front().set_feature(Target::LargeBuffers);
    }
    args.generator_name = std::string("sparse_") + kind_generators.at(static_cast<size_t>(build.kernel->kind));
    args.function_name = function_name(build);
    args.generator_params = {{"kernel", build.kernel->name},
                             {"storage", type_name(build.type)},
                             {"block_rows", std::to_string(build.block.rows)},
                             {"block_columns", std::to_string(build.block.columns)}};
    Halide::Internal::execute_generator(args);
    return folder + "/" + args.function_name + ".o";
}

std::string list_of(const std::vector<Build> &builds) {
    std::ostringstream list;
    for (const Build &build : builds) {
        list << "SPILLWAY_KERNEL(" << function_name(build) << "_argv, \"" << build.kernel->name << "\", "
             << back_end_names.at(static_cast<size_t>(build.back_end)) << ", " << type_name(build.type) << ", "
             << build.block.rows << ", " << build.block.columns << ")\n";
    }
    return list.str();
}

void compile_kernels(const std::vector<std::string> &arguments) {
    const Target machine(arguments.at(0));
    const std::vector<Build> builds = builds_on(machine, parse_tuned(arguments.at(1)));
    const std::string &folder = arguments.at(2);
    if (arguments.at(3) == "list") {
        write_file(folder + "/kernel_table.inc", list_of(builds));
        return;
    }
    std::vector<std::string> objects;
    for (size_t index = std::stoul(arguments.at(3)); index < builds.size(); index += std::stoul(arguments.at(4))) {
        if (builds[index].kernel->is_generated) {
            objects.push_back(compile(builds[index], machine, folder));
        }
    }
    Halide::create_static_library(objects, machine, folder + "/kernels_" + arguments.at(3) + ".a");
}

}  // namespace
}  // namespace spillway::sparse::stages

int main(int argc, char **argv) try {
    spillway::sparse::stages::compile_kernels({argv + 1, argv + argc});
    return 0;
} catch (const Halide::Error &error) {
    std::cerr << error.what() << '\n';
    return 1;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
