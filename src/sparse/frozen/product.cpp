#include "sparse/frozen/product.h"

#include "sparse/data/contents.h"
#include "sparse/run/prebuilt.h"
#include "sparse/run/threads.h"

namespace spillway::sparse {
namespace {

const frozen::Routines &routines_for([[maybe_unused]] BackEnd back_end) {
#ifdef __x86_64__
    if (back_end != BackEnd::Baseline) {
        return back_end == BackEnd::Avx2 ? avx2::frozen_routines : avx512::frozen_routines;
    }
#endif
    return baseline::frozen_routines;
}

}  // namespace

FrozenProduct::FrozenProduct(int rows, const LayerOptions &chosen, BackEnd back_end,
                             const std::function<bool(const KernelRecord &)> &is_mine)
    : options(chosen), processor(processor_of(back_end)), routines(routines_for(back_end)),
      no_bias(dense(halide_type_of<float>(), {rows})) {
    for (const Build &build : builds_for(back_end)) {
        if (is_mine(*build.kernel)) {
            builds.push_back(build);
        }
    }
}

FrozenPlan FrozenProduct::choose(int batch, Type type, Layout layout, int threads) const {
    if (batch < 0) {
        throw Error("the batch can't be " + std::to_string(batch));
    }
    const int64_t room = options.memory_budget > 0 ? options.memory_budget - bytes() : INT64_MAX;
    std::optional<FrozenPlan> best;
    int64_t least_bytes = INT64_MAX;
    const auto consider = [&](const FrozenPlan &plan) {
        const int64_t needed = plan.scratch.slot_bytes + plan.scratch.other_bytes;
        least_bytes = std::min(least_bytes, needed);
        if (needed <= room && (!best || plan.cost < best->cost)) {
            best = plan;
        }
    };
    if (const FrozenPlan plan = plan_in_place(batch); plan.schedule != Schedule::Dense || options.allow_dense) {
        consider(plan);
    }
    for (const Build &build : builds) {
        if (build.type == type && batch > 0) {
            consider(plan_with(build, batch, layout, threads));
        }
    }
    if (!best) {
        throw Error("forward needs at least " + std::to_string(bytes() + least_bytes) +
                    " bytes, over the memory budget of " + std::to_string(options.memory_budget));
    }
    if (Scratch &scratch = best->scratch; scratch.slots > 0) {
        scratch.slots = std::min(scratch.slots, (room - scratch.other_bytes) / scratch.slot_bytes);
    }
    return *best;
}

Plan FrozenProduct::plan(Schedule /*forced*/, int batch, Type type, Layout layout) const {
    const FrozenPlan chosen = choose(batch, type, layout, default_threads());
    return {Pass::Forward, chosen.schedule, bytes(),
            chosen.scratch.slot_bytes * chosen.scratch.slots + chosen.scratch.other_bytes};
}

void FrozenProduct::forward(LayerCall &call, Schedule /*forced*/, const Tensor &x, const Epilogue &epilogue,
                            Tensor &y) const {
    const bool has_adjacent_samples = storage_of(x).shape().dim[0].stride == 1;
    const FrozenPlan plan =
        choose(x.batch(), x.type(), has_adjacent_samples ? Layout::FeatureMajor : Layout::BatchMajor, call.threads);
    if (x.batch() == 0 || (call.is_query && plan.build == nullptr)) {
        return;
    }
    const Operands operands{x.type(), storage_of(x).to_read(),
                            (epilogue.bias ? storage_of(*epilogue.bias) : no_bias).to_read().as({y.features()}),
                            storage_of(y).to_write({}, Write::Replace), epilogue.relu};
    if (plan.build != nullptr) {
        const auto run = [&] { run_kernel(call, plan, operands); };
        with_pool(call, options.memory_budget > 0 ? plan.scratch.slot_bytes * plan.scratch.slots : 0, std::cref(run));
    } else {
        run_in_place(call, plan, operands);
    }
    call.wrote(storage_of(y));
}

frozen::Line FrozenProduct::line_of(const Argument &array, Type type, int64_t sample, int64_t feature) {
    const int64_t first = sample * array.dim[0].stride + feature * array.dim[1].stride;
    return {type, array.buffer.host + first * bytes_of(type), array.dim[1].stride};
}

void FrozenProduct::store(const Operands &operands, const float *sums, int64_t sample, int first_row, int rows) const {
    routines.store(sums, reinterpret_cast<const float *>(operands.bias.buffer.host) + first_row, operands.relu, rows,
                   line_of(operands.y, operands.type, sample, first_row));
}

}  // namespace spillway::sparse
