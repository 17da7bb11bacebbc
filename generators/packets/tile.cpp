#include "packets/tile.h"

#include "gpu/scratch.h"
#include "sparse/pack/gpu_shape.h"

namespace spillway::sparse::stages {

Func dense_tile(const Packets &w, Type type, int rows, int threads, bool prefetches) {
    const Var column("column");
    const Var row("row");
    const Var slab("slab");
    const Var band("band");
    const Var round("round");
    const Var thread("thread");
    const int lanes = gpu::vector_bytes / static_cast<int>(bytes_of(type));
    const int sharers = threads / rows;
    const auto row_of = [&](const Expr &its_thread) { return min(band * rows + its_thread / sharers, w.rows - 1); };

    // An instruction has to be some Func's value, so the prefetch is a zero that is added to each packet's number.
    // The next slab's packets are taken to be about as many as this one's, which spares loading their end.
    const Expr next = w.start(row_of(thread), slab + 1);
    Func zero("zero");
    zero(thread, slab, band) = prefetches
                                   ? w.prefetch(next, next * 2 - w.start(row_of(thread), slab) + 8, thread % sharers)
                                   : Halide::cast<uint32_t>(0);

    Func tile("tile");
    tile(column, row, slab, band) = Halide::undef(stored_type(type));
    const RDom clear(0, lanes, 0, packet::slab_columns / lanes / sharers, 0, threads, "clear");
    tile((clear.y * sharers + clear.z % sharers) * lanes + clear.x, clear.z / sharers, slab, band) =
        Halide::cast(stored_type(type), 0);

    const auto first_of = [&](const Expr &its_thread) {
        return w.start(row_of(its_thread), slab) + its_thread % sharers;
    };
    PacketReader reader(w, {round, thread, slab, band},
                        first_of(thread) + Halide::cast<int32_t>(zero(thread, slab, band)) + round * sharers);
    constexpr int most_rounds = packet::slab_columns / packet::entries;
    RDom put(0, packet::entries, 0, most_rounds, 0, threads, "put");
    put.where(put.y < min((w.start(row_of(put.z), slab + 1) - first_of(put.z) + sharers - 1) / sharers, most_rounds));
    const std::vector<Expr> at = {put.y, put.z, slab, band};
    tile(unsafe_promise_clamped(reader.column(put.x, at) - slab * packet::slab_columns, 0, packet::slab_columns - 1),
         put.z / sharers, slab, band) = reader.value_as(type, put.x, at, row_of(put.z));

    // The gap after each row puts two rows' halves of 128 bytes in different banks.
    tile.store_in(Halide::MemoryType::GPUShared).bound(column, 0, packet::slab_columns + 4 * lanes).bound(row, 0, rows);
    hold_one_of(tile, {slab, band});
    tile.update(0).allow_race_conditions().vectorize(clear.x).unroll(clear.y).gpu_threads(clear.z);
    zero.compute_at(tile, put.z).store_in(Halide::MemoryType::Register);
    // No two packets have the same place, which Halide can't know.
    tile.update(1).allow_race_conditions().unroll(put.x).gpu_threads(put.z).never_partition_all();
    reader.compute_at({tile, put.y});
    return tile;
}

}  // namespace spillway::sparse::stages
