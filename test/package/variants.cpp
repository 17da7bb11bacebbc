#include <iostream>

#include <spillway/compare.h>

#include "pipeline.h"

int main() {
    const auto fused = [] {
        Halide::Func out("differences");
        define_differences(out);
        return out;
    };
    const Halide::Var x;
    Halide::Func plain("differences");
    plain(x) = 2 * x + 1;
    spillway::Options one_slot;
    one_slot.max_slots = 1;
    const spillway::Comparison comparison =
        spillway::compare(plain, {{"pool", fused}, {"one slot", fused, one_slot}}, {1000},
                          Halide::get_host_target().with_feature(Halide::Target::OpenCL));
    std::cout << comparison.table();
    const auto ran = [](const spillway::Measurement &row) { return row.problem.empty() && row.scratch_bytes > 0; };
    return std::count_if(comparison.rows.begin(), comparison.rows.end(), ran) == 2 ? 0 : 1;
}
