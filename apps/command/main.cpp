#include <algorithm>
#include <iostream>

#include <CLI/CLI.hpp>
#include <Halide.h>

#include "command/demo.h"

namespace {

int run(int argc, char **argv) {
    CLI::App app("Bounded global pools for Halide, and a sparse layer that uses them.", "spillway");
    app.set_version_flag("--version", SPILLWAY_VERSION);
    app.require_subcommand(1);

    std::string weights;
    CLI::App *demo = app.add_subcommand("demo", "Compare schedules of a stencil chain, then run the sparse layer");
    demo->add_option("WEIGHTS", weights, "A .smtx pattern; by default, a generated one");
    demo->callback([&] { spillway::command::demo(weights); });

    CLI11_PARSE(app, argc, argv);
    return 0;
}

int fail(std::string message) {
    std::replace(message.begin(), message.end(), '\n', ' ');
    std::cerr << "spillway: " << message << '\n';
    return 1;
}

}  // namespace

int main(int argc, char **argv) {
    try {
        return run(argc, argv);
    } catch (const std::exception &error) {
        return fail(error.what());
    } catch (const Halide::Error &error) {
        return fail(error.what());
    }
}
