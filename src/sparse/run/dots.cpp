#include "sparse/run/dots.h"

#include <cstring>

#include "sparse/data/contents.h"
#include "sparse/run/compact_operand.h"

namespace spillway::sparse {
namespace {

std::unique_ptr<const Storage> storage_over(std::vector<int32_t> &values, int width) {
    Argument shape = dense(halide_type_of<int32_t>(), {width, static_cast<int>(values.size()) / width});
    shape.buffer.host = reinterpret_cast<uint8_t *>(values.data());
    return std::make_unique<Storage>(shape, Storage::Owner::Library);
}

}  // namespace

PackedDots::PackedDots(const Pattern &pattern, const Format &chosen, int threads)
    : format(chosen), chunks(pack_chunks(pattern, format)),
      places(std::make_shared<Storage>(std::move(chunks.places), std::initializer_list<int>{pattern.nonzeros()})) {
    share_among(threads);
}

PackedDots::PackedDots(const PackedDots &other, int threads)
    : format(other.format), chunks(other.chunks), places(other.places) {
    share_among(threads);
}

int PackedDots::tasks_for(int threads) const {
    // A dot product is the same sum in whichever task it falls.
    const int depth = format.shape.depth;
    return std::min({threads, (chunks.count - 1) / depth + 1, most_dots_tasks / depth});
}

void PackedDots::share_among(int threads) {
    share_chunks(chunks, tasks_for(threads), format);
    fields = storage_over(chunks.fields, chunk_fields_width(format));
    origins = storage_over(chunks.tasks.origins, 2);
}

bool PackedDots::suits(int threads) const {
    return format.for_gpu || chunks.tasks.count() == tasks_for(threads);
}

int64_t PackedDots::bytes() const {
    return packed_bytes_of(chunks.count, places->shape().dim[0].extent, format);
}

void PackedDots::run(LayerCall &call, const Choice &choice, int parts, int64_t pool_bytes, const Tensor &x,
                     const Tensor &dy, Origin origin, Matrix &dw, Write write,
                     const std::function<void()> &before_writing) const {
    const Queue &queue = call.queue;
    const ChunkTasks &tasks = chunks.tasks;
    const int depth = format.shape.depth;
    const int nonzeros = dw.pattern().nonzeros();
    const auto dot_count = static_cast<int>(packed_size(dots_of(chunks.count, format)));
    const Loan dots(call, dot_count * int64_t{sizeof(float)} * parts);
    const Argument input = storage_of(x).to_read(queue);
    const Argument gradient = storage_of(dy).to_read(queue);
    const Argument dot_places = places->to_read(queue);
    const Argument output = storage_of(dw).to_write(queue, write).as({nonzeros});
    const auto take_dots = [&](const Argument &some_x, const Argument &some_dy) {
        const int per_unit = depth * values_per_step(format.shape);
        const auto launch = [&] {
            call.run(choice.build, tasks.count(), fields->to_read(queue), some_x, some_dy, origin.row, origin.column,
                     origins->to_read(queue), tasks.rows, tasks.columns, parts,
                     format.for_gpu ? dots.memory.as({per_unit, chunks.count, parts})
                                    : dots.memory.as({per_unit, tasks.chunks / depth, tasks.count()}));
        };
        with_pool(call, pool_bytes, std::cref(launch));
    };
    const auto put_in_order = [&](bool is_added, const Argument &to) {
        if (format.for_gpu) {
            call.run(call.only(Kind::GatherSums, Type::Float32), 1, dot_places, dots.memory.as({dot_count, parts}),
                     is_added, to);
        } else {
            call.run(call.only(Kind::Gather, Type::Float32), tasks.count(), dot_places, dots.memory.as({dot_count}),
                     false, is_added, to);
        }
    };
    if (const Compaction *kept = format.tiling.compaction) {
        // Any slice of the batch may fail, so they are added up apart from dW.
        const size_t bytes = static_cast<size_t>(nonzeros) * sizeof(float);
        const Loan total(call, static_cast<int64_t>(bytes));
        if (write == Write::Add) {
            std::memcpy(total.memory.buffer.host, output.buffer.host, bytes);
        }
        {
            const CompactOperand inputs(call, input, kept->columns);
            const CompactOperand gradients(call, gradient, kept->rows);
            for (int first = 0; first < x.batch(); first += compact_samples) {
                take_dots(inputs.gather(first), gradients.gather(first));
                put_in_order(first > 0 || write == Write::Add, total.memory.as({nonzeros}));
            }
        }
        before_writing();
        if (!call.is_query) {
            std::memcpy(output.buffer.host, total.memory.buffer.host, bytes);
        }
    } else {
        take_dots(input, gradient);
        before_writing();
        put_in_order(write == Write::Add, output);
    }
    call.wrote(dw);
}

}  // namespace spillway::sparse
