#include "sparse/pack/chunks.h"

#include "sparse/pack/gpu_shape.h"

namespace spillway::sparse {
namespace {

/** Equal, and aligned for any type's wide loads. */
int patch_columns(const Tiles &tiles, const Format &format) {
    const int64_t all = std::max(tiles.columns, 1);
    const int64_t partitions = divide_up(all, std::min(format.partition_columns, gpu::most_panel_columns));
    return static_cast<int>(divide_up(all, partitions * gpu::most_lanes) * gpu::most_lanes);
}

int32_t first_row_of(const Chunk &chunk) {
    return chunk.row / gpu::most_lanes * gpu::most_lanes;
}

/** Calls `take` on each patch's first chunk, and their number. */
template<typename Take>
void cut_patches(const Tiles &tiles, const Format &format, Take take) {
    const int width = patch_columns(tiles, format);
    const int32_t *offsets = tiles.offsets.data();
    const int32_t *columns = tiles.first_columns.data();
    std::vector<Chunk> chunks;
    for (int32_t row = 0; row < tiles.rows; row++) {
        for (int32_t first = offsets[row]; first < offsets[row + 1]; first += chunks.back().length) {
            const int32_t partition = columns[first] / width;
            const int32_t *most = columns + first + std::min(format.shape.ways, offsets[row + 1] - first);
            const int32_t *end = std::lower_bound(columns + first, most, (int64_t{partition} + 1) * width);
            chunks.push_back({partition, row, first, static_cast<int32_t>(end - columns) - first});
        }
    }
    std::stable_sort(chunks.begin(), chunks.end(),
                     [](const Chunk &a, const Chunk &b) { return a.partition < b.partition; });
    for (auto first = chunks.begin(), end = first; first != chunks.end(); first = end) {
        const auto most = first + std::min<ptrdiff_t>(gpu::block_threads, chunks.end() - first);
        end = std::find_if(first, most, [&](const Chunk &chunk) {
            return chunk.partition != first->partition || chunk.row - first_row_of(*first) >= format.band_height;
        });
        take(&*first, static_cast<int>(end - first));
    }
}

}  // namespace

int64_t count_patches(const Tiles &tiles, const Format &format) {
    int64_t patches = 0;
    cut_patches(tiles, format, [&](const Chunk * /*first*/, int /*count*/) { patches++; });
    return std::max<int64_t>(patches, 1) * gpu::block_threads;  // Halide takes no empty input
}

Chunks pack_patches(const Tiles &tiles, int nonzeros, const Format &format) {
    constexpr int threads = gpu::block_threads;
    const int ways = format.shape.ways;
    const int64_t count = count_patches(tiles, format);
    Chunks packed{
        static_cast<int>(count), chunk::fields(format.shape), {}, std::vector<int32_t>(static_cast<size_t>(nonzeros))};
    packed.fields.resize(packed_size(count * packed.fields_per_chunk), -1);
    ChunkTasks &patches = packed.tasks;
    patches = {threads, gpu::most_lanes, patch_columns(tiles, format),
               std::vector<int32_t>(static_cast<size_t>(2 * count / threads))};
    int32_t *origin = patches.origins.data();
    int32_t *fields = packed.fields.data();
    int32_t first_place = 0;
    cut_patches(tiles, format, [&](const Chunk *chunks, int used) {
        const int32_t first_row = *origin++ = first_row_of(*chunks);
        const int32_t first_column = *origin++ = chunks->partition * patches.columns;
        patches.rows = std::max(patches.rows, first_row_of(chunks[used - 1]) + gpu::most_lanes - first_row);
        for (int thread = 0; thread < threads; thread++) {
            const Chunk &chunk = chunks[std::min(thread, used - 1)];
            const auto first_vector = [&](int32_t place) {
                return place * gpu::vector_banks + thread % gpu::vector_banks;
            };
            fields[thread] = first_vector(patches.columns + chunk.row - first_row);
            for (int way = 0; thread < used && way < ways; way++) {
                const auto tile = static_cast<size_t>(chunk.first + std::min(way, chunk.length - 1));
                fields[(1 + way) * threads + thread] = first_vector(tiles.first_columns[tile] - first_column);
                if (way < chunk.length && tiles.entries[tile] >= 0) {
                    packed.places[static_cast<size_t>(tiles.entries[tile])] =
                        first_place + (way / 4 * threads + thread) * 4 + way % 4;
                }
            }
        }
        fields += ptrdiff_t{threads} * packed.fields_per_chunk;
        first_place += threads * ways;
    });
    return packed;
}

}  // namespace spillway::sparse
