#include "sparse/pack/column_chunks.h"

#include "sparse/pack/chunks.h"

namespace spillway::sparse {
namespace {

/** `before` has the number of chunks before each column. */
ColumnChunks divide_columns(const std::vector<int64_t> &before, int tasks) {
    const auto columns = static_cast<int32_t>(before.size() - 1);
    ColumnChunks shares{1, 0, {0}, {}, {}, {}};
    for (int task = 1; shares.starts.back() < columns; task++) {
        const int32_t start = shares.starts.back();
        const int64_t share_end =
            std::lower_bound(before.begin(), before.end(), before.back() * task / tasks) - before.begin();
        int64_t end =
            std::max<int64_t>((share_end + line_floats / 2) / line_floats * line_floats, int64_t{start} + line_floats);
        end = task == tasks || end + line_floats > columns ? columns : end;
        shares.starts.push_back(static_cast<int32_t>(end));
        shares.per_task = std::max(
            shares.per_task, static_cast<int>(before[static_cast<size_t>(end)] - before[static_cast<size_t>(start)]));
        shares.task_columns = std::max(
            shares.task_columns, static_cast<int>(packed_size(divide_up(end - start, line_floats) * line_floats)));
    }
    return shares;
}

ColumnChunks share_columns(const Tiles &tiles, int ways, int tasks) {
    std::vector<int64_t> before = {0};
    for (size_t column = 0; column + 1 < tiles.offsets.size(); column++) {
        before.push_back(before.back() + divide_up(tiles.offsets[column + 1] - tiles.offsets[column], ways));
    }
    for (;; tasks = (tasks + 1) / 2) {
        // Copying a column takes about as long as a chunk does.
        ColumnChunks shares = divide_columns(before, tasks);
        if (tasks == 1 ||
            shares.tasks() * (int64_t{shares.per_task} + shares.task_columns) <= 2 * (before.back() + tiles.rows)) {
            return shares;
        }
    }
}

}  // namespace

ColumnChunks pack_column_chunks(const Pattern &pattern, const Format &format) {
    const Tiles tiles = cut_into_tiles(pattern, format.tiling);
    const int ways = format.shape.ways;
    ColumnChunks packed = share_columns(tiles, ways, format.tasks);
    packed.per_task += packed.per_task % 2;  // so that its dots fill cache lines
    const int64_t width = chunk::fields(format.shape);
    const int64_t count = int64_t{packed.per_task} * packed.tasks();
    packed.fields.resize(packed_size(count * width), tiles.columns);
    packed.entries.resize(packed_size(count * ways), -1);
    packed.places.resize(tiles.entries.size());

    const std::vector<int32_t> partitions = partition_columns(tiles, format.partition_columns);
    int64_t index = 0;
    for (auto start = packed.starts.begin(); start + 1 != packed.starts.end(); ++start) {
        const int64_t end = index + packed.per_task;
        for (const Chunk &chunk : chunks_in_order(tiles, partitions, ways, start[0], start[1])) {
            int32_t *fields = packed.fields.data() + index * width;
            fields[0] = chunk.row - *start;
            std::copy_n(tiles.first_columns.begin() + chunk.first, chunk.length, fields + 1);
            for (int64_t way = 0, place = index * ways; way < chunk.length; way++, place++) {
                const int32_t entry = tiles.entries[static_cast<size_t>(chunk.first + way)];
                packed.entries[static_cast<size_t>(place)] = entry;
                packed.places[static_cast<size_t>(entry)] = static_cast<int32_t>(place);
            }
            index++;
        }
        for (; index < end; index++) {
            packed.fields[static_cast<size_t>(index * width)] = 0;
        }
    }
    return packed;
}

}  // namespace spillway::sparse
