#include "sparse/pack/chunks.h"

#include <algorithm>

#include "sparse/pack/gpu_shape.h"

namespace spillway::sparse {
namespace {

void move_by_origins(Chunks &chunks, int sign) {
    int32_t *fields = chunks.fields.data();
    for (auto origin = chunks.tasks.origins.begin(); origin != chunks.tasks.origins.end(); origin += 2) {
        const int32_t row = sign * origin[0];
        const int32_t column = sign * origin[1];
        for (int chunk = 0; chunk < chunks.tasks.chunks; chunk++, fields += chunks.fields_per_chunk) {
            fields[0] += row;
            std::for_each(fields + 1, fields + chunks.fields_per_chunk, [column](int32_t &field) { field += column; });
        }
    }
}

}  // namespace

std::vector<Chunk> chunks_in_order(const Tiles &tiles, const std::vector<int32_t> &partitions, int ways, int first_row,
                                   int end_row) {
    std::vector<Chunk> band;
    const int32_t *offsets = tiles.offsets.data();
    const int32_t *columns = tiles.first_columns.data();
    for (int row = first_row; row < end_row; row++) {
        for (int32_t first = offsets[row], length = 0; first < offsets[row + 1]; first += length) {
            length = std::min(ways, offsets[row + 1] - first);
            const int32_t middle = columns[first] + (columns[first + length - 1] - columns[first]) / 2;
            band.push_back({partitions[static_cast<size_t>(middle)], row, first, length});
        }
    }
    std::stable_sort(band.begin(), band.end(),
                     [](const Chunk &a, const Chunk &b) { return a.partition < b.partition; });
    return band;
}

int chunk_fields_width(const Format &format) {
    return format.has_patches() ? gpu::block_threads : chunk::fields(format.shape);
}

int64_t count_chunks(const Tiles &tiles, const Format &format) {
    if (format.has_patches()) {
        return count_patches(tiles, format);
    }
    int64_t count = 0;
    for (size_t row = 0; row + 1 < tiles.offsets.size(); row++) {
        count += divide_up(tiles.offsets[row + 1] - tiles.offsets[row], format.shape.ways);
    }
    return count;
}

Chunks pack_chunks(const Pattern &pattern, const Format &format) {
    const Tiles tiles = cut_into_tiles(pattern, format.tiling);
    if (format.has_patches()) {
        return pack_patches(tiles, pattern.nonzeros(), format);
    }
    const int ways = format.shape.ways;
    const int height = tiles.tile.rows;
    const int64_t count = count_chunks(tiles, format);
    packed_size(count * ways * height);
    Chunks packed{
        static_cast<int>(count), chunk::fields(format.shape), {}, std::vector<int32_t>(pattern.indices().size())};
    packed.fields.resize(packed_size(count * packed.fields_per_chunk));

    const std::vector<int32_t> partitions = partition_columns(tiles, format.partition_columns);
    const int band_tiles = format.shape.band_rows / height;
    int32_t *fields = packed.fields.data();
    int32_t first_place = 0;
    for (int first_row = 0, end_row = 0; first_row < tiles.tile_rows(); first_row = end_row) {
        end_row = first_row + std::min(band_tiles, tiles.tile_rows() - first_row);
        for (const Chunk &chunk : chunks_in_order(tiles, partitions, ways, first_row, end_row)) {
            *fields = chunk.row * height;
            fields += chunk::first_column(format.shape);
            for (int way = 0; way < ways; way++) {
                const int32_t tile = chunk.first + std::min(way, chunk.length - 1);
                *fields++ = tiles.first_columns[static_cast<size_t>(tile)];
            }
            const int32_t *entries = tiles.entries.data() + int64_t{chunk.first} * height;
            for (int way = 0; way < chunk.length; way++) {
                for (int row = 0; row < height; row++, entries++) {
                    if (*entries >= 0) {
                        packed.places[static_cast<size_t>(*entries)] = first_place + row * ways + way;
                    }
                }
            }
            first_place += ways * height;
        }
    }
    return packed;
}

void share_chunks(Chunks &chunks, int tasks, const Format &format) {
    ChunkTasks &shares = chunks.tasks;
    if (format.for_gpu) {
        shares = format.has_patches() ? shares : ChunkTasks{chunks.count, 1, 1, {0, 0}};
        return;
    }
    const int64_t width = chunks.fields_per_chunk;
    move_by_origins(chunks, 1);
    shares = {
        static_cast<int>(divide_up(chunks.count, int64_t{tasks} * format.shape.depth)) * format.shape.depth, 1, 1, {}};
    const size_t size = packed_size(width * (int64_t{shares.chunks} * tasks + chunks_ahead));
    chunks.fields.reserve(size);  // where resizing alone would double it
    chunks.fields.resize(size);
    for (auto spare = chunks.fields.begin() + width * chunks.count; spare != chunks.fields.end(); spare += width) {
        std::copy(spare - width, spare, spare);
    }
    const int32_t *fields = chunks.fields.data();
    for (int task = 0; task < tasks; task++) {
        int32_t least_row = INT32_MAX;
        int32_t least_column = INT32_MAX;
        int32_t most_row = 0;
        int32_t most_column = 0;
        for (int chunk = 0; chunk < shares.chunks; chunk++, fields += width) {
            least_row = std::min(least_row, fields[0]);
            most_row = std::max(most_row, fields[0]);
            least_column = std::min(least_column, fields[1]);
            most_column = std::max(most_column, fields[width - 1]);
        }
        shares.origins.insert(shares.origins.end(), {least_row, least_column});
        shares.rows = std::max(shares.rows, most_row - least_row + 1);
        shares.columns = std::max(shares.columns, most_column - least_column + 1);
    }
    move_by_origins(chunks, -1);
}

}  // namespace spillway::sparse
