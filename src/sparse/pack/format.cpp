#include "sparse/pack/format.h"

#include "sparse/pack/chunks.h"
#include "sparse/pack/columns.h"
#include "sparse/pack/segments.h"

namespace spillway::sparse {
namespace {

constexpr int64_t index_bytes = sizeof(int32_t);

int64_t compaction_bytes(const Format &format) {
    const Compaction *kept = format.tiling.compaction;
    return kept == nullptr ? 0 : index_bytes * static_cast<int64_t>(kept->rows.size() + kept->columns.size());
}

}  // namespace

PackedSize count_packed(const Pattern &pattern, const Format &format) {
    const Tiles tiles = outline_tiles(pattern, format.tiling);
    if (format.pass != Pass::GradW) {
        const Segments counts = count_segments(tiles, format);
        return {packed_bytes_of(counts, format), 0, counts.steps, int64_t{counts.per_band} * counts.bands};
    }
    const int64_t chunks = count_chunks(tiles, format);
    return {packed_bytes_of(chunks, pattern.nonzeros(), format), dots_of(chunks, format)};
}

int64_t dots_of(int64_t chunks, const Format &format) {
    const int64_t overrun =
        format.for_gpu ? 0
                       : std::min<int64_t>(divide_up(chunks, format.shape.depth) * format.shape.depth, most_dots_tasks);
    return (chunks + overrun) * values_per_step(format.shape);
}

int64_t packed_bytes_of(const Segments &counts, const Format &format) {
    const KernelShape &shape = format.shape;
    const int64_t values = counts.steps * values_per_step(shape);
    const int64_t segments = int64_t{counts.per_band} * counts.bands;
    const int64_t of_columns = column_words(counts.steps, shape) * column_word_bytes(shape);
    const int64_t of_places = format.is_frozen     ? divide_up(values, 8)
                              : format.has_spans() ? segments * shape.ways * int64_t{sizeof(EntrySpan)}
                                                   : values * index_bytes;
    return values * bytes_of(format.value_type()) + of_columns + of_places +
           segments * segment::fields(shape) * index_bytes + compaction_bytes(format);
}

int64_t packed_bytes_of(int64_t chunks, int nonzeros, const Format &format) {
    return index_bytes * (chunks * chunk::fields(format.shape) + nonzeros) + compaction_bytes(format);
}

}  // namespace spillway::sparse
