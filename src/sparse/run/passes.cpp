#include "sparse/run/passes.h"

#include "sparse/pack/gpu_shape.h"
#include "sparse/plan/costs.h"
#include "sparse/run/non_finite.h"
#include "sparse/run/operands.h"
#include "sparse/run/prebuilt.h"
#include "sparse/run/slices.h"
#include "sparse/run/threads.h"

namespace spillway::sparse {

Passes::Passes(const Pattern &weights, const LayerOptions &options, BackEnd back_end)
    : rows(weights.rows()), columns(weights.columns()), has_budget(options.memory_budget > 0),
      planner(weights, options, processor_here(back_end), builds_for(back_end), !processor_of(back_end).is_gpu) {}

/** What a kernel is to be lent for its pool, or 0 if the runtime's cache will do. */
int64_t Passes::pool_budget(const LayerCall &call, const Choice &choice, int batch) const {
    return has_budget || call.lends_pools() ? planner.pool_bytes(choice, batch, call.threads) : 0;
}

void Passes::multiply(LayerCall &call, Pass pass, Schedule forced, const Matrix *weights, const Tensor &x,
                      const Epilogue &epilogue, Tensor &y, bool all_or_nothing) const {
    if (needs_slices(call, {&x, &y})) {
        in_slices(call, {{x}, {y, Sliced::Use::Write}}, [&](std::vector<Tensor> &slices, bool /*is_first*/) {
            multiply(call, pass, forced, weights, slices[0], epilogue, slices[1]);
        });
        return;
    }
    // A kernel needs one input, even if nothing reads it.
    const float zero = 0;
    const Tensor input = x.features() > 0 ? x : Tensor::view(&zero, x.type(), x.batch(), 1, 0, 0);
    PlanRequest request = request_for(call, pass, {&input}, y);
    request.forced = forced;
    if (request.loads == Loads::Features && epilogue.bias && !starts_a_vector(storage_of(*epilogue.bias))) {
        request.loads = Loads::Singles;
    }

    std::unique_lock lock(mutex);
    const std::shared_ptr<const Choice> choice = planner.choose(request);
    if (y.batch() == 0 || y.features() == 0) {
        return;
    }
    // A mostly empty layer runs a kernel for each slice of the batch, and a later one might find no memory for its
    // pool.
    const bool holds_pool = all_or_nothing && choice->format.tiling.compaction != nullptr;
    const int64_t pool_bytes = holds_pool ? planner.pool_bytes(*choice, request.batch, call.threads)
                                          : pool_budget(call, *choice, request.batch);
    const bool would_spread = planner.fills_in_zeros(*choice) && !call.is_query;
    if (would_spread || x.features() == 0) {
        call.refuse_replay(would_spread ? "a dense plan has the host search its input" : "the layer has no inputs");
    }
    const auto taken = products.take(choice->format, [&] {
        return weights != nullptr ? std::make_shared<Product>(*weights, choice->format)
                                  : std::make_shared<Product>(unpack(), choice->format);
    });
    const PackedProduct &packed = taken->packed;
    // A caller's device memory may change at any time, even in a graph, so each pass packs it afresh into scratch.
    std::optional<Loan> fresh_values;
    std::shared_ptr<const Storage> values = packed.frozen_values;
    if (weights != nullptr && storage_of(*weights).home() == nullptr) {
        values = packed_values(call, lock, *choice, *taken, *weights);
    } else {
        lock.unlock();
    }
    if (!values) {
        packed.pack_values(call, 1, *weights,
                           packed.as_values(fresh_values.emplace(call, packed.value_bytes()).memory));
    }
    std::optional<SampleResults> corrections;
    if (std::vector<int> samples = would_spread ? find_non_finite_samples(x) : std::vector<int>(); !samples.empty()) {
        std::optional<Matrix> unpacked;
        corrections.emplace(std::move(samples), weights != nullptr ? *weights : unpacked.emplace(unpack()),
                            choice->format.tiling, x, epilogue);
    }
    if (all_or_nothing) {
        call.finish_once_begun();
    }
    const auto run = [&] {
        packed.run(call, *choice, values ? values->to_read(call.queue) : packed.as_values(fresh_values->memory), input,
                   epilogue, y);
    };
    with_pool(call, pool_bytes, std::cref(run));
    if (corrections) {
        corrections->write_to(y);
    }
    if (!call.is_query) {
        keep(products, choice->format, taken);
    }
}

void Passes::grad_w(LayerCall &call, Schedule forced, const Tensor &x, const Tensor &dy, Origin origin, Matrix &dw,
                    Write write, const std::function<void()> &before_writing) const {
    if (needs_slices(call, {&x, &dy})) {
        in_slices(call, {{x}, {dy}}, [&](std::vector<Tensor> &slices, bool is_first) {
            grad_w(
                call, forced, slices[0], slices[1], origin, dw, is_first ? write : Write::Add,
                is_first ? before_writing : [] {});
        });
        return;
    }
    PlanRequest request = request_for(call, Pass::GradW, {&x, &dy}, dy);
    request.forced = forced;
    request.rows_in_place =
        request.rows_in_place && origin.row + rows <= dy.features() && origin.column + columns <= x.features();
    if (request.loads == Loads::Features &&
        (origin.row % gpu::most_lanes != 0 || origin.column % gpu::most_lanes != 0)) {
        request.loads = Loads::Singles;
    }
    const Pattern pattern = dw.pattern();

    std::unique_lock lock(mutex);
    const std::shared_ptr<const Choice> choice = planner.choose(request);
    if (x.batch() == 0 || pattern.nonzeros() == 0) {
        lock.unlock();
        before_writing();
        if (write == Write::Replace) {
            call.clear(storage_of(dw));
            dw.refresh();
        }
        return;
    }
    const int64_t pool_bytes = pool_budget(call, *choice, request.batch);
    const int threads = threads_worth_using(choice->cost, call.threads);
    const int parts = planner.dots_parts(*choice, request.batch);
    const auto taken = dots.take(choice->format, [&] {
        return std::make_shared<Dots>(Dots{std::make_shared<PackedDots>(pattern, choice->format, threads)});
    });
    if (!taken->packed->suits(threads)) {
        taken->packed = std::make_shared<PackedDots>(*taken->packed, threads);
    }
    const std::shared_ptr<const PackedDots> packed = taken->packed;
    lock.unlock();

    packed->run(call, *choice, parts, pool_bytes, x, dy, origin, dw, write, before_writing);
    if (!call.is_query) {
        keep(dots, choice->format, taken);
    }
}

void Passes::backward(LayerCall &call, Schedule forced_a, Schedule forced_w, const Matrix &weights, const Tensor &x,
                      const Tensor &dy, Tensor &dx, Matrix &dw, Write write) const {
    // gradW's sums wait in scratch while gradA runs, so whichever of them fails, neither has been written.
    const auto grad_a = [&] { multiply(call, Pass::GradA, forced_a, &weights, dy, {}, dx, true); };
    grad_w(call, forced_w, x, dy, {}, dw, write, std::cref(grad_a));
}

Plan Passes::plan(Pass pass, Schedule forced, Type type, int batch, Layout layout) const {
    PlanRequest request = planner.request_for(pass, type, batch, layout);
    request.forced = forced;
    const std::lock_guard lock(mutex);
    const std::shared_ptr<const Choice> choice = planner.choose(request);
    Plan plan = planner.describe(*choice, request.batch, default_threads());
    if (!has_budget) {
        // The result may have the other layout, and then another kernel.
        PlanRequest mixed = request;
        mixed.rows_in_place = !request.rows_in_place;
        mixed.loads = Loads::Singles;
        plan.scratch_bytes =
            std::max(plan.scratch_bytes,
                     planner.describe(*planner.choose(mixed), request.batch, default_threads()).scratch_bytes);
    }
    return plan;
}

bool Passes::dense_is_faster(Pass pass, Type type, int batch, Layout layout) const {
    const std::lock_guard lock(mutex);
    return planner.dense_is_faster(*planner.choose(planner.request_for(pass, type, batch, layout)), batch);
}

std::vector<Schedule> Passes::schedules(Pass pass, Type type) const {
    const std::lock_guard lock(mutex);
    return planner.schedules(pass, type);
}

}  // namespace spillway::sparse
