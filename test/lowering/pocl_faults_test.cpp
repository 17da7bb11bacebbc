// Kernels that PoCL 3.1 gets wrong without our workarounds.

#include "support/halide_test.h"

namespace spillway::test {
namespace {

class PoclFaults : public OnGpu {
protected:
    static ImageParam input_of(std::vector<int> values) {
        ImageParam input(Int(32), 1);
        input.set(Buffer<int>(values.data(), static_cast<int>(values.size())).copy());
        input.get().set_host_dirty();
        return input;
    }

    Func f{"f"}, out{"out"};
};

TEST_F(PoclFaults, ALoopsRemainderGoesOnFromItsLastVector) {
    // Most of these rows leave at least half a vector over.
    const ImageParam lengths = input_of({24, 31, 46, 77, 88, 127, 201, 300});
    const RDom all(0, 300);
    RDom r(0, 300);
    r.where(r < lengths(y));
    f(x, y) = cast<uint16_t>(x);
    f(r, y) = cast<uint16_t>((r + lengths(y)) * 7);
    out(x, y) = sum(f(all + x, y) * cast<uint32_t>(x + 1));
    const Buffer<> expected = reference(out, {3, 8});

    out.gpu_blocks(y).gpu_threads(x);
    f.compute_at(out, y).store_in(global).split(x, xo, xi, 8, guard).gpu_threads(xi).update().unscheduled();
    EXPECT_TRUE(pooled_computes(out, expected, gpu()));
}

TEST_F(PoclFaults, ADeadLoopMayComeBeforeABarrier) {
    const ImageParam lengths = input_of({16, 209});
    const ImageParam pointers = input_of({1, 17, 226, 251, 248, 269});
    RDom r(0, 196);
    r.where(r < lengths(1));
    const Expr start = clamp(pointers(y), 0, 200);
    f(x, y) = cast<uint32_t>(x * 3 + y);
    f(x, y) += cast<uint32_t>(x);
    Func total("total");
    total(x, y) = cast<uint32_t>(x);
    const Expr in_segment = clamp(r, start, max(start, min(pointers(y + 1) - 1, 200)));
    total(x, y) += (cast<uint32_t>(x) + f(r, y) + f(in_segment, y)) * cast<uint32_t>(x + 1);
    out(x, y) = total(x, y);
    const Buffer<> expected = reference(out, {3, 5});

    // Halide splits the last vector into lanes, and partitions their loop into two, of which one never runs.
    out.split(y, yo, yi, 1).gpu_blocks(yo).gpu_threads(x);
    total.compute_at(out, yi).update().unscheduled();
    f.compute_at(out, yo).store_in(MemoryType::GlobalInterleaved).fuse(x, y, x).gpu_threads(x);
    f.update().never_partition_all().split(x, x, zi, 4, guard).vectorize(zi).split(x, xo, x, 8, guard).gpu_threads(x);
    EXPECT_TRUE(pooled_computes(out, expected, gpu()));
}

}  // namespace
}  // namespace spillway::test
