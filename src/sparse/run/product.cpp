#include "sparse/run/product.h"

#include <utility>

#include "sparse/data/contents.h"
#include "sparse/pack/columns.h"
#include "sparse/pack/segments.h"
#include "sparse/plan/costs.h"
#include "sparse/plan/scratch.h"
#include "sparse/run/compact_operand.h"

namespace spillway::sparse {
namespace {

template<typename Value>
std::unique_ptr<Storage> storage_from(std::vector<Value> values) {
    const auto count = static_cast<int>(values.size());
    return std::make_unique<Storage>(std::move(values), std::initializer_list<int>{count});
}

std::unique_ptr<Storage> columns_for_kernel(const Segments &segments, const KernelShape &shape) {
    const int bytes = column_word_bytes(shape);
    const halide_type_t type(bytes == 4 && !shape.has_column_pairs ? halide_type_int : halide_type_uint,
                             static_cast<uint8_t>(8 * bytes));
    auto words = std::make_unique<Storage>(dense(type, {static_cast<int>(column_words(segments.steps, shape))}));
    write_columns(segments.columns, shape, words->to_write({}, Write::Replace).buffer.host);
    return words;
}

/** What the epilogue makes of a sum of nothing, for each output. */
std::optional<Tensor> results_of_empty_rows(const Epilogue &epilogue, Type type) {
    if (!epilogue.bias) {
        return std::nullopt;
    }
    std::vector<float> values = epilogue.bias->values();
    for (float &value : values) {
        value = epilogue.relu && value < 0 ? 0 : value + 0.0F;
    }
    Tensor results(1, epilogue.bias->features(), type);
    results.assign(values);
    return results;
}

}  // namespace

PackedProduct::PackedProduct(const Matrix &weights, const Format &chosen)
    : PackedProduct(weights, chosen, pack_segments(weights.pattern(), chosen)) {}

PackedProduct::PackedProduct(const Matrix &weights, const Format &chosen, Segments segments)
    : format(chosen), value_count(static_cast<int>(packed_size(segments.steps * values_per_step(format.shape)))),
      fields(std::move(segments.fields), {segment::fields(format.shape), segments.per_band, segments.bands}),
      columns(columns_for_kernel(segments, format.shape)), no_bias(dense(halide_type_of<float>(), {segments.rows})),
      spans(std::move(segments.spans)) {
    counts = {segments.rows,
              segments.bands,
              segments.band_height,
              segments.per_band,
              segments.steps,
              segments.slab_columns,
              segments.slabs,
              {},
              {},
              {},
              {}};
    if (format.is_frozen) {
        is_stored.resize(segments.entries.size());
        std::transform(segments.entries.begin(), segments.entries.end(), is_stored.begin(),
                       [](int32_t entry) { return entry >= 0; });
    }
    if (!format.has_spans()) {
        entries = storage_from(std::move(segments.entries));
    }
    if (format.is_frozen) {
        const std::shared_ptr<Storage> values = new_values();
        // On the host, so that W can be unpacked there, and outside any query, which would skip it.
        with_workspace({}, [&] {
            const Context alone;
            LayerCall call(BackEnd::Baseline, alone);
            pack_values(call, 1, weights, values->to_write({}, Write::Replace));
            return 0;
        });
        frozen_values = values;
        entries.reset();
    }
}

int64_t PackedProduct::bytes() const {
    return packed_bytes_of(counts, format);
}

std::shared_ptr<Storage> PackedProduct::new_values() const {
    return std::make_shared<Storage>(dense(storage_type(format.value_type()), {value_count}));
}

int64_t PackedProduct::value_bytes() const {
    return value_count * bytes_of(format.value_type());
}

Argument PackedProduct::as_values(const Argument &memory) const {
    return memory.as(storage_type(format.value_type()), {value_count});
}

void PackedProduct::copy_spans(int band, const float *weights, float *values) const {
    const int64_t ways = format.shape.ways;
    const int64_t first = int64_t{band} * counts.per_band;
    const auto *segment = reinterpret_cast<const int32_t *>(fields.shape().buffer.host);
    for (int64_t index = first; index < first + counts.per_band; index++) {
        float *to = values + segment[index * segment::fields(format.shape) + segment::first_step] * ways;
        for (int64_t way = 0; way < ways; way++) {
            const EntrySpan span = spans[static_cast<size_t>(index * ways + way)];
            for (int64_t step = 0; step < span.length; step++) {
                to[step * ways + way] = weights[span.first_entry + step];
            }
        }
    }
}

void PackedProduct::pack_values(LayerCall &call, int threads, const Matrix &weights, const Argument &to) const {
    const int nonzeros = weights.pattern().nonzeros();
    if (nonzeros == 0) {
        return;
    }
    const Argument from = storage_of(weights).to_read(call.queue).as({nonzeros});
    if (format.has_spans()) {
        call.in_parallel(counts.bands, threads, [&](int band) {
            copy_spans(band, reinterpret_cast<const float *>(from.buffer.host),
                       reinterpret_cast<float *>(to.buffer.host));
        });
    } else {
        call.run(call.gather_for(format), threads, entries->to_read(call.queue), from, true, false, to);
    }
}

void PackedProduct::run_kernel(LayerCall &call, const Choice &choice, const Argument &values, const Argument &x,
                               const Argument &bias, bool relu, const Argument &y) const {
    const int threads = threads_worth_using(choice.cost, call.threads);
    const int64_t strips = divide_up(x.dim[0].extent, choice.format.shape.strip);
    const auto pick = [](bool is_first, int64_t first, int64_t second) { return is_first ? first : second; };
    const int64_t task_bands = bands_per_task(int64_t{counts.bands}, strips, threads, pick);
    call.run(choice.build, threads, fields.to_read(call.queue), columns->to_read(call.queue), values, x,
             bias.as({counts.rows}), relu, counts.rows, counts.band_height,
             static_cast<int>(std::min<int64_t>(task_bands, most_task_bands(choice.format.shape, choice.census))),
             counts.slab_columns, y);
}

void PackedProduct::run(LayerCall &call, const Choice &choice, const Argument &values, const Tensor &x,
                        const Epilogue &epilogue, Tensor &y) const {
    const Argument input = storage_of(x).to_read(call.queue);
    Argument bias = (epilogue.bias ? storage_of(*epilogue.bias) : no_bias).to_read(call.queue);
    const Argument output = storage_of(y).to_write(call.queue, Write::Replace);
    const Compaction *kept = format.tiling.compaction;
    if (kept == nullptr) {
        run_kernel(call, choice, values, input, bias, epilogue.relu, output);
        call.wrote(storage_of(y));
        return;
    }
    const std::vector<int32_t> &kept_rows = format.tiling.transposed ? kept->columns : kept->rows;
    const CompactOperand inputs(call, input, format.tiling.transposed ? kept->rows : kept->columns);
    const CompactOperand outputs(call, output, kept_rows);
    std::optional<CompactOperand> biases;
    if (epilogue.bias) {
        bias = biases.emplace(call, bias, kept_rows).gather(0);
    }
    const std::optional<Tensor> others = kept_rows.empty() ? std::nullopt : results_of_empty_rows(epilogue, y.type());
    for (int first = 0; first < x.batch(); first += compact_samples) {
        run_kernel(call, choice, values, inputs.gather(first), bias, epilogue.relu, outputs.slice(first));
        outputs.scatter(first, others ? storage_of(*others).shape().buffer.host : nullptr);
    }
    call.wrote(storage_of(y));
}

void PackedProduct::upload(const LayerCall &call) const {
    for (const Storage *array : {&fields, &std::as_const(*columns), frozen_values.get(), &no_bias}) {
        if (array->span_bytes > 0) {
            array->to_read(call.queue);
        }
    }
}

Matrix PackedProduct::unpack(int rows, int group_columns) const {
    const auto column_at = [&](int64_t index) {
        return read_column(columns->shape().buffer.host, index, format.shape);
    };
    const std::vector<float> values =
        Tensor::view(frozen_values->shape().buffer.host, format.value_type(), 1, value_count, 0, 1).values();
    Coo coo{rows, group_columns, {}, {}, {}};
    visit_stored(counts, reinterpret_cast<const int32_t *>(fields.shape().buffer.host), column_at, is_stored, format,
                 [&](size_t position, int32_t row, int32_t column) {
                     coo.row_indices.push_back(row);
                     coo.column_indices.push_back(column % group_columns);
                     coo.values.push_back(values[position]);
                 });
    return from_coo(coo);
}

}  // namespace spillway::sparse
