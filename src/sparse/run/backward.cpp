#include "sparse/run/backward.h"

#include "sparse/data/contents.h"
#include "sparse/plan/costs.h"

namespace spillway::sparse {
namespace {

Storage list_of(std::vector<int32_t> &values) {
    const auto count = static_cast<int>(values.size());
    return {std::move(values), {count}};
}

}  // namespace

PackedBackward::PackedBackward(const Pattern &pattern, const Format &chosen)
    : PackedBackward(pack_column_chunks(pattern, chosen), chosen) {}

PackedBackward::PackedBackward(ColumnChunks chunks, const Format &chosen)
    : format(chosen), per_task(chunks.per_task), task_count(chunks.tasks()), task_columns(chunks.task_columns),
      value_count(static_cast<int>(chunks.entries.size())), starts(list_of(chunks.starts)),
      fields(list_of(chunks.fields)), entries(list_of(chunks.entries)), places(list_of(chunks.places)) {}

int64_t PackedBackward::bytes() const {
    return starts.span_bytes + fields.span_bytes + entries.span_bytes + places.span_bytes +
           value_count * int64_t{sizeof(float)};
}

std::shared_ptr<Storage> PackedBackward::new_values() const {
    return std::make_shared<Storage>(dense(halide_type_of<float>(), {value_count}));
}

void PackedBackward::pack_values(Call &call, int threads, const Matrix &weights, Storage &values) const {
    call.run(call.gather_for(format), threads, entries.to_read(),
             storage_of(weights).to_read().as({weights.pattern().nonzeros()}), true, false,
             values.to_write({}, Write::Replace));
    call.wrote(values);
}

void PackedBackward::run(Call &call, Spares &spares, const Choice &choice, const Storage &values, const Tensor &x,
                         const Tensor &dy, Tensor &dx, Matrix &dw, Write write) const {
    const int threads = threads_worth_using(choice.cost, call.threads);
    const int ways = format.shape.ways;
    const Spares::Loan dots(spares, call, value_count * int64_t{sizeof(float)});
    const Argument output = storage_of(dw).to_write({}, write).as({dw.pattern().nonzeros()});
    call.finish_once_begun();
    call.run(choice.build, threads, fields.to_read().as({chunk::fields(format.shape), per_task, task_count}),
             values.to_read().as({ways, per_task, task_count}), starts.to_read(), task_columns, storage_of(x).to_read(),
             storage_of(dy).to_read(), storage_of(dx).to_write({}, Write::Replace),
             dots.memory.as({ways * per_task, task_count}));
    call.wrote(storage_of(dx));
    call.run(call.only(Kind::Gather, Type::Float32), threads, places.to_read(), dots.memory.as({value_count}), false,
             write == Write::Add, output);
    call.wrote(dw);
}

}  // namespace spillway::sparse
