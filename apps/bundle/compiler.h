#ifndef SPILLWAY_APPS_BUNDLE_COMPILER_H
#define SPILLWAY_APPS_BUNDLE_COMPILER_H

#include <spillway/compare.h>

#include "bundle/aot_pipeline.h"

namespace spillway::bundle {

/** Turns pipelines into object files, and their inputs into the bundle's data. */
class Compiler {
public:
    Compiler(std::string api_name, std::filesystem::path objects_folder, std::filesystem::path bundle_folder);

    AotCall compile(const ScheduleVariant &variant, bool is_for_cpu = false);
    /** For the CPU, with stock Halide. */
    AotCall compile_reference(const Halide::Func &plain);
    AotArgument store(const Halide::Buffer<> &buffer) const;

    const std::string api;
    const Halide::Target target;

private:
    AotArgument store(const Halide::Parameter &scalar) const;

    std::filesystem::path objects;
    std::filesystem::path bundle;
    int count = 0;
};

}  // namespace spillway::bundle

#endif
