#include "sparse/frozen/indexed.h"

#include <utility>

#include "sparse/plan/costs.h"
#include "sparse/plan/scratch.h"

namespace spillway::sparse {
namespace {

/** What a kernel hands back to spillway_widen_segments. */
struct Widening {
    const frozen::Indexed &w;
    const frozen::Routines &routines;
};

/** Float32 is read where it lies, by the kernels of training, where there are any for slabs. */
std::function<bool(const KernelRecord &)> reads_slabs_of(WeightType type, BackEnd back_end) {
    const Kind kind = type == WeightType::Float32 && back_end != BackEnd::Baseline ? Kind::Product : Kind::Widening;
    return [=](const KernelRecord &kernel) {
        return kernel.kind == kind && kernel.shape(processor_of(back_end), {}).has_short_columns();
    };
}

template<typename Value>
Argument argument_over(const Value *data, std::initializer_list<int> extents) {
    Argument array = dense(halide_type_of<Value>(), extents);
    array.buffer.host = reinterpret_cast<uint8_t *>(const_cast<Value *>(data));
    return array;
}

}  // namespace

IndexedProduct::IndexedProduct(const Pattern &pattern, FrozenValues rounded, const LayerOptions &chosen,
                               BackEnd back_end)
    : FrozenProduct(pattern.rows(), chosen, back_end, reads_slabs_of(rounded.view().type, back_end)),
      values(std::move(rounded)), census(take_census(pattern, {chosen.groups, false, {}})) {
    // The kernels differ only in their strips, and the widest, which comes first, has the most to gain from its slabs.
    const KernelRecord &widest = *builds.front().kernel;
    Format format{Pass::Forward, {chosen.groups, false, {}}, widest.shape(processor, {})};
    const KernelShape &shape = format.shape;
    format.may_use_spans = false;
    format.partition_columns = partition_columns = std::min(
        widest.partition({processor, shape, census, 0, 0, Layout::BatchMajor, Type::Float32, 0}), most_columns);
    segments = pack_segments(pattern, format);
    values.reorder(std::exchange(segments.entries, {}));
    const std::vector<int32_t> wide = std::exchange(segments.columns, {});
    columns.resize(wide.size());
    std::transform(wide.begin(), wide.end(), columns.begin(), [](int32_t each) { return static_cast<uint16_t>(each); });
    w = {values.view(),
         columns.data(),
         segments.fields.data(),
         shape.ways,
         shape.band_rows,
         segments.slabs,
         segments.slab_columns,
         segments.per_band / segments.slabs,
         pattern.rows() / chosen.groups,
         pattern.columns()};

    for (int64_t index = 0, in_part = 0; index < int64_t{segments.bands} * segments.per_band; index++) {
        in_part = (index % w.segments_per_slab > 0 ? in_part : 0) +
                  int64_t{w.fields[index * segment::fields(shape) + segment::steps]} * w.ways;
        most_part_values = std::max(most_part_values, static_cast<int>(in_part));
    }
}

int64_t IndexedProduct::bytes() const {
    return values.bytes() +
           static_cast<int64_t>(columns.size() * sizeof(uint16_t) + segments.fields.size() * sizeof(int32_t));
}

Matrix IndexedProduct::unpack() const {
    Coo coo{segments.rows, w.group_columns, {}, {}, {}};
    const int32_t *fields = w.fields;
    for (int index = 0; index < segments.bands * segments.per_band; index++, fields += segment::destination(w.ways)) {
        const int first_column = segments.first_column_of(index % segments.per_band);
        const int64_t padding = std::min<int64_t>(w.slab_columns, census.columns - first_column);
        const int64_t first = int64_t{fields[segment::first_step]} * w.ways;
        for (int64_t position = first; position < first + int64_t{fields[segment::steps]} * w.ways; position++) {
            if (w.columns[position] != padding) {
                const int way = static_cast<int>(position % w.ways);
                const int row = index / segments.per_band * w.band_rows + fields[segment::destination(way)];
                const int column = (first_column + w.columns[position]) % w.group_columns;
                coo.row_indices.push_back(row);
                coo.column_indices.push_back(column);
                coo.values.push_back(values.at(position, row, column));
            }
        }
    }
    return from_coo(coo);
}

FrozenPlan IndexedProduct::plan_in_place(int batch) const {
    FrozenPlan plan;
    plan.scratch.other_bytes = int64_t{w.slabs} * slab_floats() * int64_t{sizeof(float)};
    const double per_sample = static_cast<double>(columns.size()) * 1.2 + static_cast<double>(segments.fields.size()) +
                              static_cast<double>(census.rows + census.columns) / 2;
    plan.cost = batch * per_sample;
    return plan;
}

FrozenPlan IndexedProduct::plan_with(const Build &build, int batch, Layout layout, int threads) const {
    const KernelShape shape = build.kernel->shape(processor, {});
    const Work work{processor, shape, census, partition_columns, batch, layout, build.type, 0};
    FrozenPlan plan{w.slabs > 1 ? Schedule::Partitions : Schedule::Rows, build.kernel->cost(work)};
    plan.build = &build;
    const int width = threads_worth_using(plan.cost, threads);
    plan.scratch = build.kernel->scratch(work, width);
    if (build.kernel->kind == Kind::Widening) {
        plan.cost +=
            static_cast<double>(work.strips() * census.tiles) * (w.values.type == WeightType::Int8 ? 0.6 : 0.2);
        plan.unpacked_size = most_part_values + frozen::overrun;
        plan.scratch.slot_bytes += plan.unpacked_size * int64_t{sizeof(float)};
    }
    const auto pick = [](bool is_first, int64_t first, int64_t second) { return is_first ? first : second; };
    plan.task_bands = static_cast<int>(std::min<int64_t>(
        bands_per_task(int64_t{segments.bands}, work.strips(), width, pick), most_task_bands(shape, census)));
    return plan;
}

void IndexedProduct::run_in_place(LayerCall &call, const FrozenPlan &plan, const Operands &operands) const {
    const Loan copy(call, plan.scratch.other_bytes);
    const auto slab_of_x = [&](int64_t slab) {
        return reinterpret_cast<float *>(copy.memory.buffer.host) + slab * slab_floats();
    };
    const int batch = operands.x.dim[0].extent;
    for (int sample = 0; sample < batch; sample++) {
        for (int slab = 0; slab < w.slabs; slab++) {
            const int first = slab * w.slab_columns;
            routines.widen(line_of(operands.x, operands.type, sample, first),
                           std::min(w.slab_columns, operands.x.dim[1].extent - first), slab_of_x(slab), slab_floats());
        }
        const auto sum_band = [&](int band) {
            std::array<float, slab_band_rows + line_floats> sums{};
            for (int slab = 0; slab < w.slabs; slab++) {
                routines.sum_segments(w, band, slab, slab_of_x(slab), sums.data());
            }
            const int row = band * w.band_rows;
            store(operands, sums.data(), sample, row, std::min(w.band_rows, segments.rows - row));
        };
        call.in_parallel(segments.bands, threads_worth_using(plan.cost / batch, call.threads), std::cref(sum_band));
    }
}

void IndexedProduct::run_kernel(LayerCall &call, const FrozenPlan &plan, const Operands &operands) const {
    const auto count = static_cast<int>(columns.size());
    const Argument fields = argument_over(w.fields, {segment::destination(w.ways), segments.per_band, segments.bands});
    const auto threads = static_cast<int>(plan.scratch.slots);
    if (plan.build->kernel->kind == Kind::Widening) {
        const Widening widening{w, routines};
        call.run(*plan.build, threads, fields, argument_over(w.columns, {count}), &widening, plan.unpacked_size,
                 operands.x, operands.bias, operands.relu, plan.task_bands, w.slab_columns, operands.y);
    } else {
        call.run(*plan.build, threads, fields, argument_over(w.columns, {count}),
                 argument_over(static_cast<const float *>(w.values.data), {count}), operands.x, operands.bias,
                 operands.relu, segments.rows, w.band_rows, plan.task_bands, w.slab_columns, operands.y);
    }
}

/** The extern stage of the generator sparse_widening. The buffer is (position, slab, band). */
extern "C" int spillway_widen_segments(const void *context, halide_buffer_t *values) {
    if (!values->is_bounds_query()) {
        const auto &[w, routines] = *static_cast<const Widening *>(context);
        routines.widen_segments(w, values->dim[2].min, values->dim[1].min, reinterpret_cast<float *>(values->host));
    }
    return 0;
}

}  // namespace spillway::sparse
