// A CPU's product (SpMM) for a frozen layer that is stored as a bitmap (sparse/frozen/bitmap.h), with more than a few
// samples. For each slab of columns, a task copies its samples of X to a panel in the pool. For each band of rows it
// then unpacks W's nonzeros to the pool as values and columns, and multiplies all of its samples by them. The cost of
// unpacking is thus spread over those samples, and the whole of W is never held unpacked.

#include "cpu/store.h"
#include "layer_generator.h"
#include "sparse/frozen/layout.h"

namespace spillway::sparse::stages {
namespace {

constexpr int band_rows = frozen::bitmap_band_rows;

/** Y = relu(X Wᵀ + bias). Only the extern stage sees W, so one kernel serves every type of it. */
class BitmapGenerator : public LayerGenerator<BitmapGenerator> {
public:
    Input<const void *> weights{"weights"};
    Input<Buffer<void, 2>> x{"x"};  // (sample, input)
    Input<Buffer<float, 1>> bias{"bias"};
    Input<bool> relu{"relu"};
    Input<int> slab_columns{"slab_columns", 32, 32, UINT16_MAX};
    Input<int> unpacked_size{"unpacked_size", 1024, frozen::unpacked_start + 16, INT32_MAX};
    Input<int> task_bands{"task_bands", 1, 1, 64};
    Input<int> task_strips{"task_strips", 1, 1, 64};
    Output<Buffer<void, 2>> y{"y"};  // (sample, output)

    void configure() {
        x.set_type(stored_type(storage));
        y.set_type(stored_type(storage));
    }

    void generate() {
        const KernelShape shape = kernel_shape();
        const Operand input = operand(x);
        const Expr first = slab * slab_columns;
        Panel panel("x", input, processor(), shape.strip,
                    {slab, first, min(slab_columns, input.features - first), slab_columns,
                     min(slab_columns, input.features), 1},
                    Panel::Repeats::Kept);
        unpacked.define_extern("spillway_unpack_slab", {Expr(weights)}, {Float(32), UInt(16)},
                               {position, slab, band, strips}, NameMangling::C);
        const RDom step = define_partial(panel, shape.ways);

        const RDom visit(0, band_rows, 0, (input.features - 1) / slab_columns + 1, "visit");
        Expr total = partial(place, 0, visit.x, visit.y, band, strip);
        for (int other = 1; other < shape.ways; other++) {
            total += partial(place, other, visit.x, visit.y, band, strip);
        }
        sums(place, row, band, strip) = 0.0F;
        sums(place, visit.x, band, strip) += total;

        StoreSums store(sums, {processor().lanes, shape.strip, input.batch}, processor(), band_rows, allow_strides(y),
                        {task_bands, task_strips});
        const Var sample("sample");
        y(sample, row) = narrowed(rectify(store.at(sample, row) + bias(row), relu));
        start_at_zero({bias});
        y.dim(0).set_extent(x.dim(0).extent());

        store.schedule(y);
        sums.compute_at(y, store.task).store_in(scratch()).bound(place, 0, shape.strip).bound(row, 0, band_rows);
        sums.update().reorder(place, visit.x, strip, band, visit.y);
        panel.schedule({sums, visit.y}, scratch(), Panel::Strips::Several);
        unpacked.compute_at(sums, band).store_in(scratch()).bound(position, 0, unpacked_size);
        unpacked.bound_extent(slab, 1).bound_extent(band, 1).bound_extent(strips, 1);
        partial.compute_at(sums, visit.x).store_in(Halide::MemoryType::Register);
        partial.bound(place, 0, shape.strip).bound(way, 0, shape.ways).unroll(way);
        partial.update().reorder(place, way, step.x).unroll(way);
        for (const Var &each : {row, slab, band, strip}) {
            partial.bound_extent(each, 1);
        }
        for (Halide::Stage stage : {Halide::Stage(sums), sums.update(), Halide::Stage(partial), partial.update()}) {
            stage.vectorize(place, processor().lanes, TailStrategy::RoundUp).unroll(place);
        }
    }

private:
    /** A row's entries in one slab take turns among the ways, so that enough sums are in flight. */
    RDom define_partial(const Panel &panel, int ways) {
        const auto at = [&](const Expr &index) { return unpacked(index, slab, band, strip / task_strips); };
        const Expr first = Halide::reinterpret<int32_t>(at(row)[0]);
        RDom step(0, unpacked_size, "step");
        // Halide turns this into the loop's bound, but only with the `min`.
        step.where(step.x < min(cast<int32_t>(at(row)[1]), unpacked_size));
        const Expr index =
            unsafe_promise_clamped(frozen::unpacked_start + (first + step.x) * ways + way, 0, unpacked_size - 1);
        partial(place, way, row, slab, band, strip) = 0.0F;
        partial(place, way, row, slab, band, strip) +=
            at(index)[0] * panel(place, cast<int32_t>(at(index)[1]), slab, strip);
        return step;
    }

    Var position{"position"}, place{"place"}, way{"way"}, row{"row"}, slab{"slab"}, band{"band"}, strip{"strip"},
        strips{"strips"};
    Func unpacked{"unpacked"}, partial{"partial"}, sums{"sums"};
};

}  // namespace
}  // namespace spillway::sparse::stages

HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::BitmapGenerator, sparse_bitmap)
