#include "packed_params.h"

#include "sparse/pack/chunks.h"
#include "sparse/pack/columns.h"
#include "sparse/pack/segments.h"

namespace spillway::sparse::stages {
namespace {

using Halide::ImageParam;

template<typename T>
Halide::Buffer<T> copy_of(const std::vector<T> &values, const std::vector<int> &extents) {
    Halide::Buffer<T> buffer(extents);
    buffer.fill(0);
    std::copy(values.begin(), values.end(), buffer.data());
    return buffer;
}

/** Halide takes no empty input. */
template<typename T>
Halide::Buffer<T> copy_of(const std::vector<T> &values) {
    return copy_of(values, {std::max(static_cast<int>(values.size()), 1)});
}

ImageParam image_from_zero(Halide::Type type, int dimensions) {
    ImageParam image(type, dimensions);
    for (int d = 0; d < dimensions; d++) {
        image.dim(d).set_min(0);
    }
    return image;
}

}  // namespace

ProductParams::ProductParams(const Format &format)
    : segments(image_from_zero(Halide::Int(32), 3)), columns(image_from_zero(column_type(format.shape), 1)),
      values(image_from_zero(Halide::Float(32), 1)) {
    segments.dim(1).set_stride(segment::fields(format.shape));
}

void ProductParams::set_pattern(const Pattern &pattern, const Format &format) {
    Segments packed = pack_segments(pattern, format);
    segments.set(copy_of(packed.fields, {segment::fields(format.shape), packed.per_band, packed.bands}));
    Halide::Buffer<> words(columns.type(), static_cast<int>(column_words(packed.steps, format.shape)));
    write_columns(packed.columns, format.shape, words.data());
    words.set_host_dirty();
    columns.set(words);
    band_height.set(packed.band_height);
    slab_columns.set(packed.slab_columns);
    entries = std::move(packed.entries);
}

void ProductParams::set_values(const std::vector<float> &weights) {
    std::vector<float> packed(entries.size());
    std::transform(entries.begin(), entries.end(), packed.begin(),
                   [&](int32_t entry) { return entry < 0 ? 0 : weights[static_cast<size_t>(entry)]; });
    values.set(copy_of(packed));
}

PackedMatrix ProductParams::matrix(const KernelShape &shape) const {
    return packed_matrix(segments, columns, values, shape);
}

DotsParams::DotsParams(const Format &format)
    : fields(image_from_zero(Halide::Int(32), 2)), places(image_from_zero(Halide::Int(32), 1)),
      origins(image_from_zero(Halide::Int(32), 2)) {
    fields.dim(1).set_stride(chunk_fields_width(format));
}

void DotsParams::set_pattern(const Pattern &pattern, const Format &format, int threads, int batch_parts) {
    Chunks packed = pack_chunks(pattern, format);
    packed.count = std::max(packed.count, 1);
    packed.fields.resize(static_cast<size_t>(packed.count) * static_cast<size_t>(packed.fields_per_chunk));
    share_chunks(packed, std::min(threads, packed.count), format);
    const int width = chunk_fields_width(format);
    fields.set(copy_of(packed.fields, {width, static_cast<int>(packed.fields.size()) / width}));
    places.set(copy_of(packed.places));
    origins.set(copy_of(packed.tasks.origins, {2, packed.tasks.count()}));
    task_chunks.set(packed.tasks.chunks);
    task_rows.set(packed.tasks.rows);
    task_columns.set(packed.tasks.columns);
    parts.set(batch_parts);
}

PackedChunks DotsParams::chunks() const {
    return {fields, fields.dim(1).extent(), 0, 0};
}

SharedChunks DotsParams::tasks() const {
    return {origins, task_chunks, task_rows, task_columns, origins.dim(1).extent(), parts};
}

Expr DotsParams::dot_of(const Expr &entry, const Func &dots, const Format &format) const {
    const int per_unit = format.shape.depth * values_per_step(format.shape);
    const Expr place = places(entry);
    const Expr unit = place / per_unit;
    const Expr task_units = task_chunks / format.shape.depth;
    const Expr last_task = format.for_gpu && !format.has_patches() ? 0 : origins.dim(1).extent() - 1;
    if (format.has_patches()) {
        const RDom part(0, parts, "part");
        return sum(dots(place % per_unit, unsafe_promise_clamped(unit, 0, task_units * (last_task + 1) - 1), part));
    }
    return dots(place % per_unit, unsafe_promise_clamped(unit % task_units, 0, task_units - 1),
                clamp(unit / task_units, 0, last_task));
}

}  // namespace spillway::sparse::stages
