#include "gpu/panel.h"

namespace spillway::sparse::stages {
namespace {

using gpu::block_threads;

Expr rounds_for(const Expr &tasks) {
    return (tasks - 1) / block_threads + 1;
}

}  // namespace

GpuPanel::GpuPanel(Halide::Type stored, const KernelShape &kernel_shape, std::vector<Var> given, const Expr &places)
    : shape(kernel_shape), vectors(gpu::vectors(shape)), outer(std::move(given)),
      first_sample(outer.front() * shape.strip), length(places * vectors) {
    panel(with_outer({lane, vector}, outer)) = Halide::undef(stored);
}

Halide::FuncRef GpuPanel::operator()(const Expr &its_lane, const Expr &its_vector) const {
    return panel(with_outer({its_lane, unsafe_promise_clamped(its_vector, 0, length - 1)}, outer));
}

/** No two threads have the same vector, which Halide can't know. */
Halide::Stage GpuPanel::spread_last_update(const Halide::RVar &lanes, const Halide::RVar &threads) {
    Halide::Stage stage = panel.update(panel.num_update_definitions() - 1);
    return stage.allow_race_conditions().vectorize(lanes).gpu_threads(threads).never_partition_all();
}

void GpuPanel::copy(const Operand &source, const Features &features, const Expr &first_place) {
    shape.loads == Loads::Singles ? copy_each_place(source, features, first_place)
                                  : copy_in_fours(source, features, first_place);
}

/** A thread gathers a vector at a time. */
void GpuPanel::copy_each_place(const Operand &source, const Features &features, const Expr &first_place) {
    RDom each(0, shape.lanes, 0, rounds_for(features.most * vectors), 0, block_threads, "copy");
    const Expr place = each.y * (block_threads / vectors) + each.z / vectors;
    each.where(place < features.count);
    const Expr sample = first_sample + each.z % vectors * shape.lanes + each.x;
    const Expr feature = features.first + gpu::feature_at(shape, place);
    (*this)(each.x, first_place * vectors + each.y * block_threads + each.z) =
        source.stored_at(min(sample, source.batch - 1), min(feature, source.features - 1));
    spread_last_update(each.x, each.z);
}

/** A thread loads a vector's worth of samples by a few features, along whichever are adjacent. */
void GpuPanel::copy_in_fours(const Operand &source, const Features &features, const Expr &first_place) {
    constexpr int width = gpu::copied_features;
    const bool has_samples = shape.loads == Loads::Samples;
    const Var feature("feature");
    const Var round("round");
    const Var thread("thread");
    const auto group_of = [&](const Expr &its_round, const Expr &its_thread) {
        return its_round * (block_threads / vectors) + its_thread / vectors;
    };
    const auto within = [](const Expr &first, const Expr &nth, int count, const Expr &extent, bool is_whole) {
        return is_whole ? min(first / count, extent / count - 1) * count + nth : min(first + nth, extent - 1);
    };
    Func loaded("loaded");
    loaded(with_outer({lane, feature, round, thread}, outer)) = source.stored_at(
        within(first_sample + thread % vectors * shape.lanes, lane, shape.lanes, source.batch, has_samples),
        within(features.first + group_of(round, thread) * width, feature, width, source.features, !has_samples));

    RDom each(0, shape.lanes, 0, width, 0, rounds_for(features.most / width * vectors), 0, block_threads,
              "copy_" + std::to_string(panel.num_update_definitions()));
    const Expr group = group_of(each.z, each.w);
    each.where(group < features.count / width);
    const Expr place = first_place + gpu::place_of(shape, group * width) + each.y * gpu::banks(shape);
    (*this)(each.x, place * vectors + each.w % vectors) = loaded(with_outer({each.x, each.y, each.z, each.w}, outer));

    spread_last_update(each.x, each.w).unroll(each.y);
    const auto [inner, other] = has_samples ? std::pair(lane, feature) : std::pair(feature, lane);
    loaded.compute_at(panel, each.z).store_in(Halide::MemoryType::Register);
    loaded.reorder(inner, other).vectorize(inner).unroll(other);
    hold_one_of(loaded, {round, thread});
}

void GpuPanel::clear_places(const Expr &first_place) {
    RDom each(0, shape.lanes, 0, block_threads, "zeros");
    each.where(each.y < gpu::vector_banks);
    (*this)(each.x, first_place * vectors + each.y) = Halide::cast(panel.type(), 0);
    spread_last_update(each.x, each.y);
}

/** Only the last strip has anything to do here, so the copies need no select. */
void GpuPanel::clear_samples_from(const Expr &batch, const Expr &places) {
    RDom each(0, shape.lanes, 0, rounds_for(length), 0, block_threads, "tail");
    const Expr its_vector = each.y * block_threads + each.z;
    each.where(batch < first_sample + shape.strip && its_vector < places * vectors);
    const Expr sample = first_sample + each.z % vectors * shape.lanes + each.x;
    (*this)(each.x, its_vector) = select(sample < batch, (*this)(each.x, its_vector), 0);
    spread_last_update(each.x, each.z);
}

void GpuPanel::schedule(const Halide::LoopLevel &level, Halide::MemoryType scratch) {
    panel.compute_at(level).store_in(scratch).bound(lane, 0, shape.lanes).bound(vector, 0, length);
    hold_one_of(panel, outer);
}

}  // namespace spillway::sparse::stages
