#include "pipelines/fault_schedules.h"

#include "pipelines/buffers.h"
#include "pipelines/pipelines.h"

namespace spillway::workloads {
namespace {

using namespace Halide;
using Memory = Halide::MemoryType;

const Var x("x"), y("y"), xo("xo"), yo("yo"), xi("xi"), yi("yi"), xt("xt"), bin("bin");

Scheduled odd_slice_read_by_vectors(Memory memory) {
    const ImageParam input = random_input(Float(32), {1001, 4}, 8);
    const RDom column(0, 1001);
    Func weight("weight");
    Func total("total");
    Func softmax("softmax");
    weight(x, y) = exp(input(x, y));
    total(y) = sum(weight(column, y));
    softmax(x, y) = weight(x, y) / total(y);
    const Buffer<> expected = reference(softmax, {1000, 4});
    softmax.bound(x, 0, 1000).split(x, xo, xi, 4).vectorize(xi).split(xo, xo, xt, 10).gpu_threads(xt).gpu_blocks(y);
    weight.compute_at(softmax, y).store_in(memory).split(x, xo, xt, 10, guard).gpu_threads(xt);
    total.compute_at(softmax, y).store_in(memory);
    return {softmax, expected};
}

Scheduled thread_scratch_beside_a_wider_stage(Memory memory) {
    const ImageParam input = random_input(UInt(8), {20, 20}, 48);
    const RDom window(-1, 3, -1, 3);
    const RDom level(0, 48);
    Func tile("tile");
    Func histogram("histogram");
    Func mode("mode");
    tile(x, y) = BoundaryConditions::repeat_edge(input)(x, y);
    histogram(bin, x, y) = 0;
    histogram(min(tile(x + window.x, y + window.y), 47), x, y) += 1;
    mode(x, y) = sum(histogram(level, x, y) * level);
    const Buffer<> expected = reference(mode, {14, 8});
    mode.gpu_tile(x, y, xo, yo, xi, yi, 4, 4);
    tile.compute_at(mode, xo).gpu_threads(x, y);
    histogram.compute_at(mode, xi).store_in(memory);
    return {mode, expected};
}

Scheduled storage_outside_a_serial_loop(Memory memory) {
    Func table("table");
    Func window("window");
    Func middle("middle");
    Func late("late");
    Func out("out");
    table(x) = x * x + 1;
    window(x, y) = table(x) + y * 7;
    middle(x, y) = window(x, y - 1) * 3 + window(x + 1, y + 1);
    late(x, y) = middle(x, y) ^ middle(x + 1, y);
    out(x, y) = late(x, y) + late(x + 1, y);
    const Buffer<> expected = reference(out, {40, 6});
    out.split(x, xo, xi, 8).reorder(xi, y, xo).gpu_blocks(xo).gpu_threads(xi);
    table.compute_at(out, xo);
    window.store_at(out, xo).compute_at(out, y);
    middle.compute_at(out, y);
    late.compute_at(out, y);
    for (Func stage : {table, window, middle, late}) {
        stage.store_in(memory).gpu_threads(x);
    }
    return {out, expected};
}

Scheduled bytes_sharing_space_with_ints(Memory memory) {
    Func bytes("bytes");
    Func middle("middle");
    Func ints("ints");
    Func out("out");
    bytes(x) = cast<uint8_t>(x * 5);
    middle(x) = cast<uint8_t>(bytes(x) + bytes(x + 27));
    ints(x) = cast<int>(middle(x)) * 1000;
    out(x) = ints(x) + 1;
    const Buffer<> expected = reference(out, {56});
    out.gpu_tile(x, xo, xi, 8);
    for (Func stage : {bytes, middle, ints}) {
        stage.compute_at(out, xo).store_in(memory).gpu_threads(x);
    }
    return {out, expected};
}

Scheduled tuple_of_mixed_types(Memory memory) {
    Func fields("fields");
    Func out("out");
    fields(x) = {cast<uint8_t>(x), cast<float>(x) / 2, cast<int16_t>(-x), cast<int64_t>(x) << 33};
    out(x) = fields(x)[0] + cast<int64_t>(fields(x + 1)[1] * 2) + fields(x + 2)[2] + fields(x + 3)[3] + fields(x)[3];
    const Buffer<> expected = reference(out, {56});
    out.gpu_tile(x, xo, xi, 8);
    fields.compute_at(out, xo).store_in(memory).gpu_threads(x);
    return {out, expected};
}

/** The radius is in a buffer whose only right copy is on the device. */
Scheduled size_read_from_the_device(Memory memory, bool has_host_copy) {
    Buffer<int> values(1);
    values.fill(90);
    ImageParam radius(Int(32), 1, "radius");
    radius.set(values);
    Func f("f");
    Func out("out");
    f(x, y) = x * 3 + y;
    out(x, y) = f(x - radius(0), y) * f(x + radius(0), y);
    const Buffer<> expected = reference(out, {8, 7});

    out.bound(x, 0, 8).gpu_blocks(y).gpu_threads(x);
    f.compute_at(out, y).store_in(memory).split(x, xo, xt, 8, guard).gpu_threads(xt);
    return {out, expected, values, has_host_copy};
}

Scheduled storage_between_thread_loops(Memory memory, bool producer_has_threads) {
    Func f("f");
    Func out("out");
    f(x, y) = x * x + y;
    f(x, y) += 5;
    out(x, y) = f(x, y) - f(x + 3, y);
    const Buffer<> expected = reference(out, {24, 10});
    out.gpu_tile(x, y, xo, yo, xi, yi, 8, 4, guard);
    f.compute_at(out, yi).store_in(memory);
    if (producer_has_threads) {
        f.gpu_threads(x).update().gpu_threads(x);
    }
    return {out, expected};
}

Scheduled empty(Memory memory, int taps, int width) {
    const Param<int> count("count", taps);
    const ImageParam weights = random_input(Int(32), {taps});
    const RDom tap(0, count);
    Func f("f");
    Func out("out");
    f(x, y) = weights(x) + y;
    out(x, y) = x + sum(f(tap, y));
    const Buffer<> expected = reference(out, {width, 5});
    out.gpu_tile(x, y, xo, yo, xi, yi, 4, 1, guard);
    f.compute_at(out, xo).store_in(memory).split(x, xo, xt, 4, guard).gpu_threads(xt);
    return {out, expected};
}

Scheduled float_atomic_beside_int64(Memory memory) {
    const ImageParam input = random_input(UInt(8), {32, 7}, 8);
    const RDom item(0, 32);
    Func wide("wide");
    Func totals("totals");
    Func out("out");
    wide(x, y) = cast<int64_t>(x + y) << 32;
    totals(x, y) = 0.0F;
    totals(min(input(item, y), 7), y) += cast<float>(wide(item, y) >> 32);
    out(x, y) = totals(x, y) + cast<float>(wide(x, y) >> 30);
    const Buffer<> expected = reference(out, {8, 7});
    out.bound(x, 0, 8).gpu_blocks(y).gpu_threads(x);
    wide.compute_at(out, y).store_in(memory).gpu_threads(x);
    totals.compute_at(out, y).store_in(memory).gpu_threads(x).update().atomic().gpu_threads(item);
    return {out, expected};
}

Scheduled reuse_across_a_shared_stage(Memory memory) {
    Func first("first");
    Func staged("staged");
    Func second("second");
    Func out("out");
    first(x, y) = x * 3 + y;
    staged(x, y) = first(x, y) * first(x + 1, y);
    second(x, y) = staged(x, y) - staged(x + 2, y);
    out(x, y) = second(x, y) + second(x + 1, y);
    const Buffer<> expected = reference(out, {40, 4});
    out.split(x, xo, xi, 8).reorder(xi, y, xo).gpu_blocks(xo).gpu_threads(xi);
    first.compute_at(out, y).store_in(memory).gpu_threads(x);
    staged.compute_at(out, y).store_in(Memory::GPUShared).gpu_threads(x);
    second.compute_at(out, y).store_in(memory).gpu_threads(x);
    return {out, expected};
}

}  // namespace

const std::vector<FaultSchedule> &fault_schedules() {
    static const std::vector<FaultSchedule> all = {
        {"OddSliceReadByVectors", odd_slice_read_by_vectors},
        {"ThreadScratchBesideAWiderStage", thread_scratch_beside_a_wider_stage},
        {"StorageOutsideASerialLoop", storage_outside_a_serial_loop},
        {"BytesSharingSpaceWithInts", bytes_sharing_space_with_ints},
        {"TupleOfMixedTypes", tuple_of_mixed_types},
        {"SizeDirtyOnTheDevice", [](Memory memory) { return size_read_from_the_device(memory, true); }},
        {"SizeWithNoHostCopy", [](Memory memory) { return size_read_from_the_device(memory, false); }},
        {"BetweenThreadLoops", [](Memory memory) { return storage_between_thread_loops(memory, false); }},
        {"SharedByARowOfThreads", [](Memory memory) { return storage_between_thread_loops(memory, true); }},
        {"SizeZero", [](Memory memory) { return empty(memory, 0, 9); }},
        {"OutputOfWidthZero", [](Memory memory) { return empty(memory, 6, 0); }},
        {"FloatAtomicBesideInt64", float_atomic_beside_int64},
        {"ReuseAcrossASharedStage", reuse_across_a_shared_stage},
    };
    return all;
}

}  // namespace spillway::workloads
