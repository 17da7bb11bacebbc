#include <algorithm>
#include <charconv>
#include <csignal>
#include <iostream>
#include <map>

#include <CLI/CLI.hpp>
#include <Halide.h>

#include "command/commands.h"
#include "pipelines/suite.h"

namespace spillway::command {
namespace {

/** 0 unless all of `text` is a positive decimal number. */
int parse_positive(std::string_view text) {
    int number = 0;
    const char *end = text.data() + text.size();
    return std::from_chars(text.data(), end, number).ptr == end ? std::max(number, 0) : 0;
}

sparse::Block parse_block(const std::string &text) {
    const size_t cross = text.find_first_of("xX");
    const sparse::Block block{parse_positive(text.substr(0, cross)),
                              cross == std::string::npos ? 0 : parse_positive(text.substr(cross + 1))};
    if (block.rows == 0 || block.columns == 0) {
        throw CLI::ValidationError("--block", "expected rows and columns, like 4x4, but found \"" + text + "\"");
    }
    return block;
}

void add_count(CLI::App *command, const std::string &flag, const std::function<void(int)> &set,
               const std::string &description) {
    const auto parse = [flag, set](const std::string &text) {
        if (parse_positive(text) == 0) {
            throw CLI::ValidationError(flag, "expected a whole number from 1 up, but found \"" + text + "\"");
        }
        set(parse_positive(text));
    };
    command->add_option_function<std::string>(flag, parse, description)->type_name("N");
}

template<typename Choice>
void add_choice(CLI::App *command, const std::string &flag, Choice &target,
                const std::map<std::string, Choice> &choices, const std::string &description) {
    const auto choose = [&target, choices](const std::string &name) { target = choices.at(name); };
    command->add_option_function<std::string>(flag, choose, description)
        ->transform(CLI::IsMember(choices, CLI::ignore_case))
        ->type_name("NAME");
}

const std::map<std::string, sparse::Device> devices = {
    {"cpu", sparse::Device::Cpu}, {"opencl", sparse::Device::OpenCL}, {"cuda", sparse::Device::Cuda}};

void add_layer_flags(CLI::App *command, Flags &options) {
    sparse::LayerOptions &layer = options.layer;

    using sparse::Type;
    add_choice(command, "--device", layer.device, devices, "Where to run; cpu by default");
    add_choice(command, "--dtype", layer.type,
               {{"float32", Type::Float32}, {"float16", Type::Float16}, {"bfloat16", Type::BFloat16}},
               "How to store weights and activations; float32 by default");
    const auto set_block = [&layer](const std::string &text) { layer.block = parse_block(text); };
    command->add_option_function<std::string>("--block", set_block, "Treat W as blocks, filled out with zeros")
        ->type_name("RxC");
    const auto set_threads = [&options](int count) { sparse::set_threads(options.threads = count); };
    add_count(command, "--threads", set_threads, "CPU threads; one for each core by default");
    command->add_flag_callback(
        "--no-dense", [&layer] { layer.allow_dense = false; }, "Never choose a dense plan");
}

void add_layer_commands(CLI::App &app, Flags &options) {
    struct File {
        const char *flag;
        std::string *path;
        const char *description;
    };
    const File w{"W", &options.weights, "The weights, [out, in]: .mtx, .mtx.gz, .npz, .npy or .smtx"};
    const File x{"--input", &options.input, "X, [batch, in]: .npy"};
    const File dy{"--grad", &options.grad, "dY, [batch, out]: .npy"};
    const auto output = [&](const char *description) { return File{"--output", &options.output, description}; };
    const auto add = [&](const char *name, const char *description, void (*action)(const Flags &),
                         const std::vector<File> &files) {
        CLI::App *command = app.add_subcommand(name, description);
        for (const File &file : files) {
            command->add_option(file.flag, *file.path, file.description)->required()->type_name("FILE");
        }
        add_layer_flags(command, options);
        return command->callback([action, &options] { action(options); });
    };
    add("forward", "Compute Y = X W^T", forward, {w, x, output("Y, [batch, out]: .npy")});
    add("grad-a", "Compute dX = dY W", grad_a, {w, dy, output("dX, [batch, in]: .npy")});
    add("grad-w", "Compute dW = dY^T X at W's entries", grad_w, {w, x, dy, output("dW, [out, in]: .mtx or .npz")});
    CLI::App *info_command = add("info", "Print W's shape, nonzeros and row lengths, and the plans", info, {w});
    const auto set_batch = [&options](int batch) { options.batch = batch; };
    add_count(info_command, "--batch", set_batch, "The batch to plan for; 256 by default");
}

void add_bench_commands(CLI::App &app, Flags &options) {
    CLI::App *bench =
        app.add_subcommand("bench", "Check and time, and write a table, JSON and a plot")->require_subcommand(1);
    const auto add = [&](const char *name, const char *description, void (*action)(const Flags &)) {
        CLI::App *command = bench->add_subcommand(name, description);
        command->add_option("--output", options.report_folder, "Where to write; spillway-bench by default")
            ->type_name("FOLDER");
        return command->callback([action, &options] { action(options); });
    };
    CLI::App *schedules =
        add("schedules", "Pipelines under compute_root, shared memory, Heap and the pool", bench_schedules);
    schedules->add_option("PIPELINE", options.pipelines, "By default, all")
        ->check(CLI::IsMember(workloads::workload_names()));
    schedules->add_option("--graph", options.graph, "The pattern for graph; by default, a generated one")
        ->type_name("FILE");
    add_choice(schedules, "--device", options.schedules_device, devices, "Where to run; opencl by default");

    CLI::App *layer = add("sparse", "The layer's three passes", bench_sparse);
    layer->add_option("W", options.files, "The patterns; by default, generated ones")->type_name("FILE");
    add_layer_flags(layer, options);
    const auto set_batch = [&options](int batch) { options.batch = batch; };
    add_count(layer, "--batch", set_batch, "256 by default");
    add_choice(layer, "--layout", options.layout,
               {{"feature-major", sparse::Layout::FeatureMajor}, {"batch-major", sparse::Layout::BatchMajor}},
               "Of the activations; feature-major by default");
    layer->add_flag("--each-schedule", options.times_each_schedule, "Time each schedule beside the planner's choice");
    layer->add_flag("--memory", options.measures_memory, "Instead, measure memory, and batches of mixed sizes")
        ->excludes("--device", "--batch", "--layout", "--each-schedule");
}

int run(int argc, char **argv) {
    CLI::App app("Bounded global pools for Halide, and a sparse layer that uses them.", "spillway");
    app.set_version_flag("--version", SPILLWAY_VERSION);
    app.require_subcommand(0, 1);

    Flags options;
    add_layer_commands(app, options);
    add_bench_commands(app, options);
    CLI::App *demo_command =
        app.add_subcommand("demo", "Compare schedules of two pipelines, then run the sparse layer");
    demo_command->add_option("W", options.weights, "The weights; by default, generated ones")->type_name("FILE");
    demo_command->callback([&] { demo(options.weights); });

    try {
        app.parse(argc, argv);
    } catch (const CLI::Success &help_or_version) {
        return app.exit(help_or_version);
    }
    // Checked here, since CLI11 would report a misspelled subcommand as a missing one.
    if (app.get_subcommands().empty()) {
        throw CLI::RequiredError::Subcommand(1);
    }
    return std::cout.flush() ? 0 : throw std::runtime_error("could not write to the standard output");
}

int fail(std::string message) {
    std::replace(message.begin(), message.end(), '\n', ' ');
    std::cerr << "spillway: " << message << '\n';
    return 1;
}

}  // namespace
}  // namespace spillway::command

int main(int argc, char **argv) {
    using spillway::command::fail;
    // A write past `ulimit -f` is then an error like any other.
    std::signal(SIGXFSZ, SIG_IGN);
    try {
        return spillway::command::run(argc, argv);
    } catch (const CLI::ParseError &error) {
        return fail(std::string(error.what()) + " (see --help)");
    } catch (const std::bad_alloc &) {
        return fail("out of memory");
    } catch (const std::exception &error) {
        return fail(error.what());
    } catch (const Halide::Error &error) {
        return fail(error.what());
    }
}
