#include "pipelines/pipelines.h"

namespace spillway::workloads {
namespace {

using namespace Halide;

constexpr int block_side = 16;

/** The variables of an image pipeline, and the schedules that these pipelines have in common. */
struct Image {
    Var x{"x"}, y{"y"}, xo{"xo"}, yo{"yo"}, xi{"xi"}, yi{"yi"}, xt{"xt"}, yt{"yt"};

    /** The block's threads sweep the region together. */
    void sweep(Stage stage, const Var &column, const Var &row) const {
        stage.tile(column, row, xt, yt, block_side, block_side, guard).gpu_threads(xt, yt);
    }

    void tile_output(Func output, int side, const PipelineSchedule &schedule) const {
        if (schedule.kind == PipelineSchedule::Root) {
            output.gpu_tile(x, y, xo, yo, xi, yi, block_side, block_side, guard);
        } else if (schedule.kind == PipelineSchedule::Fused) {
            output.tile(x, y, xo, yo, xi, yi, side, side, guard).gpu_blocks(xo, yo);
            sweep(output, xi, yi);
        } else if (schedule.kind == PipelineSchedule::FusedOnCpu) {
            output.tile(x, y, xo, yo, xi, yi, side, side, guard).parallel(yo).vectorize(xi, 8);
        } else if (schedule.kind == PipelineSchedule::RootOnCpu) {
            output.parallel(y).vectorize(x, 8);
        }
    }

    /** Schedules a pure stage that each of the output's tiles needs a region of. */
    void place(Func stage, const Func &output, const PipelineSchedule &schedule) const {
        if (schedule.kind == PipelineSchedule::Reference) {
            stage.compute_root();
        } else if (schedule.kind == PipelineSchedule::RootOnCpu) {
            stage.compute_root().parallel(y).vectorize(x, 8);
        } else if (schedule.kind == PipelineSchedule::Root) {
            stage.compute_root().gpu_tile(x, y, xo, yo, xi, yi, block_side, block_side, guard);
        } else if (schedule.kind == PipelineSchedule::Fused) {
            sweep(stage.compute_at(output, xo).store_in(schedule.memory), x, y);
        } else {
            stage.compute_at(output, xo).store_in(schedule.memory).vectorize(x, 8, guard);
        }
    }
};

}  // namespace

Func stencil_chain(const Func &input, int stages, int radius, const PipelineSchedule &schedule, int tile) {
    const Image image;
    const Var &x = image.x;
    const Var &y = image.y;
    std::vector<Func> chain = {input};
    for (int index = 1; index <= stages; index++) {
        const Func previous = chain.back();
        Expr total = previous(x, y) * (index + 1);
        for (int d = 1; d <= radius; d++) {
            total += previous(x - d, y) + previous(x + d, y) * 2 + previous(x, y - d) * 3 + previous(x, y + d);
        }
        chain.emplace_back(index < stages ? "stage_" + std::to_string(index) : "chain");
        chain.back()(x, y) = total ^ (total >> 7);
    }
    image.tile_output(chain.back(), tile, schedule);
    for (size_t index = 1; index + 1 < chain.size(); index++) {
        image.place(chain[index], chain.back(), schedule);
    }
    return chain.back();
}

Func box_blur(const Func &input, const Expr &radius, const PipelineSchedule &schedule) {
    const Image image;
    const Var &x = image.x;
    const Var &y = image.y;
    const RDom tap(-radius, 2 * radius + 1, "tap");
    Func columns("columns");
    Func blur("blur");
    columns(x, y) = sum(input(x, y + tap));
    blur(x, y) = sum(columns(x + tap, y));
    image.tile_output(blur, 32, schedule);
    image.place(columns, blur, schedule);
    return blur;
}

Func median(const Func &input, const PipelineSchedule &schedule) {
    constexpr int side = 5;
    const Image image;
    const Var &x = image.x;
    const Var &y = image.y;
    const Var bin("bin");
    const RDom window(-side / 2, side, -side / 2, side, "window");
    const RDom level(1, 255, "level");
    const RDom every_level(0, 256, "every_level");
    Func histogram("histogram");
    Func result("median");
    histogram(bin, x, y) = cast<uint8_t>(0);
    histogram(input(x + window.x, y + window.y), x, y) += cast<uint8_t>(1);
    histogram(level, x, y) += histogram(level - 1, x, y);
    result(x, y) = sum(cast<uint8_t>(histogram(every_level, x, y) <= side * side / 2));

    if (schedule.kind == PipelineSchedule::Root || schedule.kind == PipelineSchedule::Fused) {
        result.gpu_tile(x, y, image.xo, image.yo, image.xi, image.yi, block_side, block_side, guard);
    }
    if (schedule.kind == PipelineSchedule::Root) {
        histogram.compute_root().reorder_storage(x, y, bin);
        for (Stage stage : {Stage(histogram), histogram.update(0), histogram.update(1)}) {
            stage.gpu_tile(x, y, image.xo, image.yo, image.xi, image.yi, block_side, block_side, guard);
        }
    } else if (schedule.kind == PipelineSchedule::Fused) {
        histogram.compute_at(result, image.xi).store_in(schedule.memory);
    } else if (schedule.kind == PipelineSchedule::FusedOnCpu) {
        histogram.compute_at(result.parallel(y), x).store_in(schedule.memory);
    } else if (schedule.kind == PipelineSchedule::RootOnCpu) {
        result.parallel(y);
        for (Stage stage : {Stage(histogram.compute_root()), histogram.update(0), histogram.update(1)}) {
            stage.parallel(y);
        }
    } else {
        histogram.compute_at(result, x);
    }
    return result;
}

Func attention(const Func &queries, const Func &keys, const Func &values, int features, const Expr &length,
               const PipelineSchedule &schedule) {
    constexpr int threads = 64;
    const Var feature("feature");
    const Var key("key");
    const Var query("query");
    const Var group("group");
    const Var thread("thread");
    const RDom each_feature(0, features, "each_feature");
    const RDom each_key(0, length, "each_key");
    Func scores("scores");
    Func highest("highest");
    Func weights("weights");
    Func total("total");
    Func attended("attention");
    scores(key, query) = sum(queries(each_feature, query) * keys(each_feature, key));
    highest(query) = maximum(scores(each_key, query));
    weights(key, query) = exp(scores(key, query) - highest(query));
    total(query) = sum(weights(each_key, query));
    attended(feature, query) = sum(weights(each_key, query) * values(feature, each_key)) / total(query);

    attended.bound(feature, 0, features);
    if (schedule.kind == PipelineSchedule::FusedOnCpu || schedule.kind == PipelineSchedule::RootOnCpu) {
        attended.parallel(query);
    } else if (schedule.kind != PipelineSchedule::Reference) {
        attended.gpu_blocks(query).gpu_threads(feature);
    }
    for (Func stage : {scores, highest, weights, total}) {
        if (schedule.kind == PipelineSchedule::Root) {
            stage.compute_root().gpu_blocks(query);
        } else if (schedule.kind == PipelineSchedule::RootOnCpu) {
            stage.compute_root().parallel(query);
        } else {
            stage.compute_at(attended, query);
        }
    }
    for (Func row : {scores, weights}) {
        if (schedule.kind == PipelineSchedule::Fused || schedule.kind == PipelineSchedule::FusedOnCpu) {
            row.store_in(schedule.memory);
        }
        if (schedule.kind == PipelineSchedule::Fused || schedule.kind == PipelineSchedule::Root) {
            row.split(key, group, thread, threads, guard).gpu_threads(thread);
        }
    }
    return attended;
}

Func non_local_means(const Func &input, int reach, const PipelineSchedule &schedule) {
    const Image image;
    const Var &x = image.x;
    const Var &y = image.y;
    const Var dx("dx");
    const Var dy("dy");
    const RDom search(-reach, 2 * reach + 1, -reach, 2 * reach + 1, "search");
    Func distances("distances");
    Func similarity("similarity");
    Func denoised("denoised");
    const Expr difference = input(x, y) - input(x + dx, y + dy);
    distances(x, y, dx, dy) = difference * difference;
    Expr patch = 0.0F;
    for (int tap = 0; tap < 9; tap++) {
        patch += distances(x + tap % 3 - 1, y + tap / 3 - 1, dx, dy);
    }
    similarity(x, y, dx, dy) = 1.0F / (1.0F + patch);
    const Expr weight = similarity(x, y, search.x, search.y);
    denoised(x, y) = sum(weight * input(x + search.x, y + search.y)) / sum(weight);
    image.tile_output(denoised, block_side, schedule);
    image.place(distances, denoised, schedule);
    image.place(similarity, denoised, schedule);
    return denoised;
}

}  // namespace spillway::workloads
