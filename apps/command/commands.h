#ifndef SPILLWAY_APPS_COMMAND_COMMANDS_H
#define SPILLWAY_APPS_COMMAND_COMMANDS_H

#include <string>

#include <spillway/sparse/layer.h>

namespace spillway::command {

/** What the command line gives to the layer's subcommands. Each uses only some of it. */
struct Flags {
    /** The paths of W, X, dY and the result. */
    // @{
    std::string weights;
    std::string input;
    std::string grad;
    std::string output;
    // @}
    sparse::LayerOptions layer;
    int batch = 256;
    /** 0 for one on each core. */
    int threads = 0;

    /** Of a benchmark. */
    // @{
    std::vector<std::string> files;
    std::vector<std::string> pipelines;
    std::string graph;
    sparse::Device schedules_device = sparse::Device::OpenCL;
    sparse::Layout layout = sparse::Layout::FeatureMajor;
    bool measures_memory = false;
    bool times_each_schedule = false;
    std::string report_folder = "spillway-bench";
    // @}
};

/** Each runs one pass from files to a file. An error names the files at fault. */
// @{
void forward(const Flags &options);
void grad_a(const Flags &options);
void grad_w(const Flags &options);
// @}

/** Prints W's shape, nonzeros and row lengths, and the plan of each pass. */
void info(const Flags &options);

/** Times the three passes on each file, or on generated patterns. */
void bench_sparse(const Flags &options);

/** Compares the variants of each named pipeline, or of all. */
void bench_schedules(const Flags &options);

/** Compares schedules of two pipelines, then runs the sparse layer on the pattern in the file `weights`, or on a
 * generated one if that is empty. Throws if a result is wrong. */
void demo(const std::string &weights);

}  // namespace spillway::command

#endif
