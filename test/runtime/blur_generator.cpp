#include "pipelines/pipelines.h"

namespace {

/** A fused blur of run-time radius, with no store_in. */
class Blur : public spillway::Generator<Blur> {
public:
    Input<Buffer<uint32_t, 2>> input{"input"};
    Input<int> radius{"radius", 1, 0, 256};
    Output<Buffer<uint32_t, 2>> output{"output"};

    void generate() {
        using spillway::workloads::PipelineSchedule;
        output = spillway::workloads::box_blur(Halide::BoundaryConditions::repeat_edge(input), radius,
                                               {PipelineSchedule::Fused, Halide::MemoryType::Auto});
        input.set_estimates({{0, 1920}, {0, 1080}});
        radius.set_estimate(200);
        output.set_estimates({{0, 1920}, {0, 1080}});
    }
};

}  // namespace

HALIDE_REGISTER_GENERATOR(Blur, blur)
