#include "pipelines/sparse_pipelines.h"

#include <spillway/sparse/formats.h>
#include <spillway/sparse/funcs.h>

#include "pipelines/buffers.h"

namespace spillway::workloads {
namespace {

using namespace Halide;

constexpr int strip_samples = 16;

struct Product {
    Var sample{"sample"}, row{"row"}, strip{"strip"}, rows{"rows"}, thread{"thread"};
    Func sums{"sums"};
    Func result;

    Product(const std::string &name, const sparse::Compressed &w, const Func &x, bool relu) : result(name) {
        const ImageParam offsets = input_of(w.offsets);
        const int entries = w.offsets.back();
        RDom step(0, entries, "step");
        step.where(step < min(offsets(row + 1) - offsets(row), entries));
        const Expr entry = unsafe_promise_clamped(offsets(row) + step, 0, entries - 1);
        const int inputs = *std::max_element(w.indices.begin(), w.indices.end()) + 1;
        sums(sample, row) +=
            input_of(w.values)(entry) * x(sample, unsafe_promise_clamped(input_of(w.indices)(entry), 0, inputs - 1));
        result(sample, row) = relu ? max(sums(sample, row), 0) : sums(sample, row);
    }

    /** A strip of samples is a warp's loads, or a CPU's vectors. */
    void schedule(PipelineSchedule::Kind kind) {
        result.split(sample, strip, sample, strip_samples, TailStrategy::RoundUp);
        if (kind == PipelineSchedule::Root || kind == PipelineSchedule::Fused) {
            result.split(row, rows, thread, 16, TailStrategy::GuardWithIf)
                .reorder(sample, thread, rows, strip)
                .gpu_threads(sample, thread);
            sums.compute_at(result, sample);
        } else {
            result.reorder(sample, row, strip).vectorize(sample);
            sums.compute_at(result, row)
                .vectorize(sample)
                .update()
                .reorder(sample, sums.rvars().front())
                .vectorize(sample);
        }
    }

    Func at_root(PipelineSchedule::Kind kind) {
        schedule(kind);
        if (kind == PipelineSchedule::Root) {
            result.gpu_blocks(rows, strip);
        } else if (kind == PipelineSchedule::Fused) {
            result.gpu_blocks(strip);
        } else {
            result.parallel(strip);
        }
        return result.compute_root();
    }
};

Func plain_grad_w(const sparse::Matrix &w, const Func &x, const Func &dy, int batch, PipelineSchedule::Kind kind) {
    const sparse::Coo coo = to_coo(w);
    const Var entry("entry");
    const Var block("block");
    const RDom sample(0, batch, "sample");
    Func dots("grad_w");
    dots(entry) = sum(dy(sample, clamp(input_of(coo.row_indices)(entry), 0, coo.rows - 1)) *
                      x(sample, clamp(input_of(coo.column_indices)(entry), 0, coo.columns - 1)));
    dots.split(entry, block, entry, 128, TailStrategy::GuardWithIf);
    return kind == PipelineSchedule::Root ? dots.gpu_blocks(block).gpu_threads(entry) : dots.parallel(block);
}

}  // namespace

Func sparse_pass(sparse::Pass pass, const sparse::Matrix &w, const Func &x, const Func &dy, int batch,
                 const PipelineSchedule &schedule) {
    using sparse::Pass;
    if (schedule.kind == PipelineSchedule::Fused || schedule.kind == PipelineSchedule::FusedOnCpu) {
        sparse::FuncsOptions options;
        options.scratch = schedule.memory;
        const Target host = get_host_target();
        // Either GPU API gets the same schedule.
        sparse::LayerFuncs layer(w, schedule.kind == PipelineSchedule::Fused ? host.with_feature(Target::OpenCL) : host,
                                 options);
        return pass == Pass::Forward ? layer.forward(x, batch)
               : pass == Pass::GradA ? layer.grad_a(dy, batch)
                                     : layer.grad_w(x, dy, batch);
    }
    if (pass == Pass::GradW) {
        return plain_grad_w(w, x, dy, batch, schedule.kind);
    }
    return (pass == Pass::Forward ? Product("forward", to_csr(w), x, false) : Product("grad_a", to_csc(w), dy, false))
        .at_root(schedule.kind);
}

Func two_layers(const sparse::Matrix &first, const sparse::Matrix &second, const Func &x,
                const PipelineSchedule &schedule) {
    Product hidden("hidden", to_csr(first), x, true);
    Product output("two_layers", to_csr(second), hidden.result, false);
    if (schedule.kind == PipelineSchedule::Fused || schedule.kind == PipelineSchedule::FusedOnCpu) {
        hidden.schedule(schedule.kind);
        hidden.result.compute_at(output.result, output.strip)
            .store_in(schedule.memory)
            .bound_extent(hidden.sample, strip_samples);
    } else {
        hidden.at_root(schedule.kind);
    }
    return output.at_root(schedule.kind);
}

}  // namespace spillway::workloads
