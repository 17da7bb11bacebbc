#include "sparse/packed.h"

#include "sparse/residence.h"

namespace spillway::sparse {
namespace {

constexpr int64_t word = 4;
constexpr int most_dots_tasks = 256;
/** For aligning a slot and its slices. */
constexpr int64_t slot_slack = 1024;
/** Panels round their features up to a cache line's worth, after a tile's overhang. */
constexpr int64_t panel_overhang = 32;

bool is_gpu(const Choice &choice) {
    return processor_of(choice.kernel->back_end).is_gpu;
}

SegmentFormat segment_format(const Choice &choice) {
    return {choice.tuning.shape, choice.tuning.partition_columns, is_gpu(choice),
            choice.tuning.variant == Variant::Direct};
}

ChunkFormat chunk_format(const Choice &choice) {
    return {choice.tuning.shape, choice.tuning.partition_columns};
}

int dots_per_chunk(const Choice &choice) {
    return choice.tuning.shape.ways * choice.tuning.shape.tile.rows;
}

/** The last of a CPU's equal tasks runs past the last chunk. */
int64_t chunks_with_overrun(int64_t chunks, const Choice &choice) {
    return chunks + (is_gpu(choice) ? 0 : std::min<int64_t>(chunks, most_dots_tasks));
}

int64_t bytes_of(const Segments &counts, const Choice &choice) {
    const KernelShape &shape = choice.tuning.shape;
    const int64_t per_way = (word + storage_type(choice.kernel->type).bytes()) * shape.tile.rows * shape.tile.columns;
    const int64_t of_columns =
        shape.columns_per_word == 1 ? word * shape.ways : 2 * word * shape.ways / shape.columns_per_word;
    return counts.steps * (shape.ways * per_way + of_columns) +
           word * segment::fields(shape) * counts.per_band * counts.bands;
}

int64_t bytes_of(int64_t chunks, const Pattern &pattern, const Choice &choice) {
    return word * (chunks * chunk::fields(choice.tuning.shape) + pattern.nonzeros() +
                   chunks_with_overrun(chunks, choice) * dots_per_chunk(choice));
}

/** Handing work to another thread takes about a microsecond. */
int threads_worth_using(const Choice &choice) {
    constexpr double cycles_per_thread = 2500;
    return static_cast<int>(std::clamp<double>(choice.cost / cycles_per_thread, 1, thread_count()));
}

RawBuffer wrap(std::vector<int32_t> &data, const std::vector<int> &extents) {
    RawBuffer buffer(halide_type_of<int32_t>(), data.data(), extents);
    buffer.set_host_dirty();
    return buffer;
}

int length(const std::vector<int32_t> &data) {
    return static_cast<int>(data.size());
}

/** Takes the columns over if they must share words. */
RawBuffer in_words(std::vector<int32_t> &columns, const KernelShape &shape) {
    if (shape.columns_per_word == 1) {
        return wrap(columns, {length(columns)});
    }
    RawBuffer words = allocate(halide_type_of<uint64_t>(), length(columns) / shape.columns_per_word);
    const std::vector<int32_t> taken = std::move(columns);
    auto *next = static_cast<uint64_t *>(words.data());
    for (auto column = taken.begin(); column != taken.end(); next++) {
        for (int part = 0; part < shape.columns_per_word; part++) {
            *next |= static_cast<uint64_t>(*column++) << (part * shape.column_bits());
        }
    }
    return words;
}

}  // namespace

Scratch scratch_of(const Choice &choice, int batch) {
    const KernelShape &shape = choice.tuning.shape;
    const Census &census = choice.census;
    if (is_by_warps(choice.tuning.variant)) {
        return {slot_slack, 0};
    }
    if (choice.pass != Pass::GradW) {
        const bool has_panel = !is_gpu(choice) || choice.tuning.variant == Variant::Staged;
        const int64_t rows = shape.band_rows + 2 * shape.tile.rows + (has_panel ? census.columns + panel_overhang : 0);
        const int64_t blocks =
            divide_up(batch, shape.strip) * divide_up(census.rows, band_height(segment_format(choice), census.rows));
        return {word * rows * shape.strip + slot_slack,
                is_gpu(choice) ? blocks : std::min<int64_t>(blocks, thread_count())};
    }
    const int64_t most_chunks = census.tiles / shape.ways + census.used_tile_rows;
    if (is_gpu(choice)) {
        constexpr int64_t block_threads = 128;
        const int64_t split = shape.strip / gpu_processor.lanes;
        return {word * block_threads * dots_per_chunk(choice) + slot_slack,
                divide_up(most_chunks * split, block_threads)};
    }
    const int64_t panels =
        ((choice.tuning.variant == Variant::Direct ? 0 : census.rows) + census.columns + 2 * panel_overhang) *
        shape.strip;
    return {word * panels + slot_slack, threads_worth_using(choice)};
}

int64_t count_packed_bytes(const Pattern &pattern, const Choice &choice) {
    const Tiles tiles = outline_tiles(pattern, choice.tiling);
    return choice.pass == Pass::GradW ? bytes_of(count_chunks(tiles, chunk_format(choice)), pattern, choice)
                                      : bytes_of(count_segments(tiles, segment_format(choice)), choice);
}

int bands_per_task(int bands, int64_t strips, int threads) {
    const int64_t wanted_tasks = strips % threads == 0 ? threads : int64_t{threads} * (strips == 1 ? 1 : 3);
    constexpr int64_t most = 1 << 22;
    return static_cast<int>(std::min(divide_up(bands, divide_up(wanted_tasks, strips)), most));
}

PackedProduct::PackedProduct(const Pattern &pattern, const Choice &choice)
    : segments(pack_segments(cut_into_tiles(pattern, choice.tiling), segment_format(choice))),
      fields(wrap(segments.fields, {segment::fields(choice.tuning.shape), segments.per_band, segments.bands})),
      columns(in_words(segments.columns, choice.tuning.shape)),
      entries(wrap(segments.entries, {length(segments.entries)})),
      values(allocate(storage_type(choice.kernel->type), length(segments.entries))), size(bytes_of(segments, choice)) {}

int64_t PackedProduct::bytes() const {
    return size;
}

void PackedProduct::refresh(const Matrix &matrix, const Choice &choice) {
    auto &weights = Access::of(matrix);
    if (version != weights.version && !weights.values.empty()) {
        const BackEnd back_end = choice.kernel->back_end;
        const ThreadLimit limit(threads_worth_using(choice));
        run_kernel(find_kernel(Kind::Gather, back_end, choice.kernel->type), entries.raw_buffer(),
                   to_read(weights.buffer, back_end), false, values.raw_buffer());
        version = weights.version;
    }
}

void PackedProduct::run(const Choice &choice, halide_buffer_t *x, halide_buffer_t *bias, bool relu,
                        halide_buffer_t *y) {
    const int64_t strips = divide_up(x->dim[0].extent, choice.tuning.shape.strip);
    const int threads = threads_worth_using(choice);
    const ThreadLimit limit(threads);
    run_kernel(*choice.kernel, fields.raw_buffer(), columns.raw_buffer(), values.raw_buffer(), x, bias, relu,
               y->dim[1].extent, segments.band_height, bands_per_task(segments.bands, strips, threads), y);
}

PackedDots::PackedDots(const Pattern &pattern, const Choice &choice)
    : chunks(pack_chunks(cut_into_tiles(pattern, choice.tiling), chunk_format(choice), pattern.nonzeros())),
      fields(wrap(chunks.fields, {chunks.fields_per_chunk, chunks.count})),
      places(wrap(chunks.places, {length(chunks.places)})), origins(halide_type_of<int32_t>(), 2, 1),
      dots(allocate(halide_type_of<float>(),
                    static_cast<int>(packed_size(chunks_with_overrun(chunks.count, choice) * dots_per_chunk(choice))))),
      size(bytes_of(chunks.count, pattern, choice)) {}

int64_t PackedDots::bytes() const {
    return size;
}

void PackedDots::run(const Choice &choice, halide_buffer_t *x, halide_buffer_t *dy, Origin origin, bool add,
                     halide_buffer_t *dw) {
    // A dot product is the same sum in whichever task it falls.
    const int count = is_gpu(choice) ? 1 : std::min({threads_worth_using(choice), chunks.count, most_dots_tasks});
    const ThreadLimit limit(count);
    const ChunkTasks &tasks = chunks.tasks;
    if (!is_gpu(choice) && length(tasks.origins) != 2 * count) {
        share_chunks(chunks, count);
        fields = wrap(chunks.fields, {chunks.fields_per_chunk, tasks.chunks * count + chunks_ahead});
        origins = wrap(chunks.tasks.origins, {2, count});
    }
    {
        Reshaped by_task(dots.raw_buffer(),
                         {dots_per_chunk(choice), is_gpu(choice) ? chunks.count : tasks.chunks, count});
        run_kernel(*choice.kernel, fields.raw_buffer(), x, dy, origin.row, origin.column, origins.raw_buffer(),
                   tasks.rows, tasks.columns, by_task.get());
    }
    run_kernel(find_kernel(Kind::Gather, choice.kernel->back_end, Type::Float32), places.raw_buffer(),
               dots.raw_buffer(), add, dw);
}

}  // namespace spillway::sparse
