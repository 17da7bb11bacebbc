#ifndef SPILLWAY_APPS_BUNDLE_LAYER_CASE_H
#define SPILLWAY_APPS_BUNDLE_LAYER_CASE_H

#include <filesystem>
#include <sstream>

#include "bench/race.h"

#include <nlohmann/json.hpp>

namespace spillway::bundle {

/** The passes, in their order, and then both gradients in one call. */
enum class Step { Forward, GradA, GradW, Backward };

inline constexpr std::array all_steps = {Step::Forward, Step::GradA, Step::GradW, Step::Backward};

inline sparse::Pass pass_of(Step step) {
    return bench::all_passes.at(static_cast<size_t>(step));
}

inline std::string name_of(Step step) {
    return step == Step::Backward ? "backward" : bench::name_of(pass_of(step));
}

inline std::string name_of(sparse::Schedule schedule) {
    std::ostringstream name;
    name << schedule;
    return name.str();
}

/** One step of one layer, by the layer or by a peer. */
struct LayerCase {
    /** Its place among the patterns that the run has saved. */
    size_t pattern = 0;
    sparse::Type type = sparse::Type::Float32;
    int batch = 256;
    int block = 1;
    sparse::Layout layout = sparse::Layout::BatchMajor;
    Step step = Step::Forward;
    sparse::Schedule schedule = sparse::Schedule::Automatic;
    /** Empty for the layer itself. */
    std::string peer = {};
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LayerCase, pattern, type, batch, block, layout, step, schedule, peer)

inline std::string entrant_of(const LayerCase &each) {
    if (!each.peer.empty()) {
        return each.peer;
    }
    return bench::our_name + (each.schedule == sparse::Schedule::Automatic ? "" : ": " + name_of(each.schedule));
}

inline std::filesystem::path pattern_file(const std::filesystem::path &scratch, size_t pattern) {
    return scratch / ("pattern_" + std::to_string(pattern) + ".npz");
}

}  // namespace spillway::bundle

namespace spillway::bench {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Time, name, way, seconds, packing_seconds, role)
}

#endif
