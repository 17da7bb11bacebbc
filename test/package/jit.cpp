#include "check.h"
#include "pipeline.h"

int main() {
    const Halide::Target target = Halide::get_host_target().with_feature(Halide::Target::OpenCL);
    Halide::Func out("out");
    define_differences(out);
    spillway::enable(out);
    Halide::Buffer<int> realized = out.realize({1000}, target);
    if (!is_right_and_pooled(realized)) {
        return 1;
    }
    Halide::Buffer<int> called(1000);
    return out.compile_to_callable({}, target)(called) == 0 && is_right_and_pooled(called) ? 0 : 1;
}
