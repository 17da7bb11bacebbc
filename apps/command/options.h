#ifndef SPILLWAY_APPS_OPTIONS_H
#define SPILLWAY_APPS_OPTIONS_H

#include <string>

#include <spillway/sparse/layer.h>

namespace spillway::command {

/** What the command line gives to the layer's subcommands. Each uses only some of it. */
struct Options {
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

}  // namespace spillway::command

#endif
