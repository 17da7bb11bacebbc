#include "pipelines/large_tiles.h"

namespace spillway::workloads {

using namespace Halide;

Func scan_of_strips(const ImageParam &image, int height, const PipelineSchedule &schedule) {
    constexpr int strip_width = 32;
    constexpr int rows_of_threads = 32;
    constexpr int lanes = 4;
    constexpr int rows_at_once = 16;
    constexpr float carried = 0.9F;
    const Var x("x");
    const Var y("y");
    const Var strip("strip");
    const Var lane("lane");
    const Var row("row");
    const RDom step(1, height - 1, "step");
    const bool is_rival = schedule.kind == PipelineSchedule::Rival;
    Func averaged(is_rival ? "scan" : "averaged");
    const auto blend = [&](const Expr &before, const Expr &own) { return before * carried + own * (1 - carried); };
    if (is_rival) {
        averaged(x, y) = undef<float>();
        averaged(x, 0) = image(x, 0);
        averaged(x, step) = blend(averaged(x, step - 1), image(x, step));
    } else {
        averaged(x, y) = image(x, y);
        averaged(x, step) = blend(averaged(x, step - 1), averaged(x, step));
    }
    averaged(x, height - 1 - step) = blend(averaged(x, height - step), averaged(x, height - 1 - step));
    Func output = is_rival ? averaged : Func("scan");
    if (!is_rival) {
        output(x, y) = averaged(x, y);
    }
    output.bound(y, 0, height);
    for (OutputImageParam buffer : {OutputImageParam(image), output.output_buffer()}) {
        buffer.dim(0).set_min(0).dim(1).set_min(0).set_stride(buffer.dim(1).stride() / strip_width * strip_width);
    }

    const auto copy_in_strips = [&](Func func) {
        return func.split(x, strip, x, strip_width, TailStrategy::RoundUp)
            .split(x, x, lane, lanes)
            .vectorize(lane)
            .split(y, y, row, rows_of_threads, TailStrategy::RoundUp)
            .reorder(lane, x, row, y, strip)
            .fuse(x, row, x);
    };
    std::vector<Stage> scans;
    for (int index = 0; index < averaged.num_update_definitions(); index++) {
        scans.push_back(averaged.update(index).split(x, strip, x, strip_width));
        if (!averaged.rvars(index).empty()) {
            const RVar within("within");
            scans.back().split(step, step, within, rows_at_once).unroll(within).reorder(within, step, x, strip);
        }
    }
    const bool is_on_cpu =
        schedule.kind == PipelineSchedule::RootOnCpu || schedule.kind == PipelineSchedule::FusedOnCpu;
    const bool is_fused = schedule.kind == PipelineSchedule::Fused || schedule.kind == PipelineSchedule::FusedOnCpu;
    if (!is_rival) {
        is_fused ? averaged.compute_at(output, strip).store_in(schedule.memory) : averaged.compute_root();
    }
    if (schedule.kind == PipelineSchedule::Reference) {
        return output;
    }
    std::vector<Stage> stages = scans;
    for (const Func &func : is_rival ? std::vector<Func>() : std::vector{averaged, output}) {
        Func copy = copy_in_strips(func);
        stages.emplace_back(is_on_cpu ? copy : copy.gpu_threads(x));
    }
    for (Stage &scan : scans) {
        is_on_cpu ? scan.vectorize(x) : scan.gpu_threads(x);
    }
    for (Stage &stage : is_fused ? std::vector{stages.back()} : stages) {
        is_on_cpu ? stage.parallel(strip) : stage.gpu_blocks(strip);
    }
    return output;
}

Func time_warping(const ImageParam &first, const ImageParam &second, int usual_length,
                  const PipelineSchedule &schedule) {
    constexpr float unreachable = 1e30F;
    constexpr int cells_at_once = 8;
    const Var pair("pair");
    const Var column("column");
    const Var parity("parity");
    const Var group("group");
    const Var member("member");
    const Expr length = first.dim(1).extent();
    // Column 0 and row 0 are the table's border, of which only the corner can be reached.
    const RDom cell(1, length, 1, length, "cell");
    const Expr row = cell.y % 2;
    const Expr above = 1 - row;
    Func costs("costs");
    Func distance("warping");
    costs(pair, column, parity) = unreachable;
    const Expr diagonal = select(cell.x == 1 && cell.y == 1, 0.0F, costs(pair, cell.x - 1, above));
    costs(pair, cell.x, row) = abs(first(pair, cell.x - 1) - second(pair, cell.y - 1)) +
                               min(costs(pair, cell.x - 1, row), min(costs(pair, cell.x, above), diagonal));
    distance(pair) = costs(pair, length, length % 2);

    const int bytes_of_a_pair = 2 * (usual_length + 1) * static_cast<int>(sizeof(float));
    const int pairs = schedule.kind == PipelineSchedule::Rival ? (48 << 10) / bytes_of_a_pair : 32;
    const bool is_on_cpu =
        schedule.kind == PipelineSchedule::RootOnCpu || schedule.kind == PipelineSchedule::FusedOnCpu;
    const bool is_root = schedule.kind == PipelineSchedule::Root || schedule.kind == PipelineSchedule::RootOnCpu;
    distance.split(pair, group, member, pairs);
    is_root ? costs.compute_root() : costs.compute_at(distance, group);
    if (schedule.kind == PipelineSchedule::Reference) {
        return distance;
    }
    const RVar within("within");
    costs.split(pair, group, member, pairs).reorder(member, column, parity, group);
    costs.update().split(pair, group, member, pairs).split(cell.x, cell.x, within, cells_at_once).unroll(within);
    if (is_on_cpu) {
        costs.update().reorder(member, within, cell.x, cell.y, group);
    } else {
        costs.reorder(column, parity, member);
    }
    for (Stage stage : {Stage(costs), costs.update(), Stage(distance)}) {
        is_on_cpu ? stage.vectorize(member) : stage.gpu_threads(member);
    }
    for (Stage stage : is_root ? std::vector<Stage>{costs, costs.update(), distance} : std::vector<Stage>{distance}) {
        is_on_cpu ? stage.parallel(group) : stage.gpu_blocks(group);
    }
    if (!is_root) {
        costs.store_in(schedule.kind == PipelineSchedule::Rival ? Halide::MemoryType::GPUShared : schedule.memory);
    }
    return distance;
}

}  // namespace spillway::workloads
