// The pool beside the rest of the scheduling language, in kernels.

#include "support/halide_test.h"

namespace spillway::test {
namespace {

class Language : public OnGpu {
protected:
    /** Defines a two-stage stencil, and tiles its output. */
    void two_stages(TailStrategy tail = guard) {
        f(x, y) = x * x + 3 * y;
        g(x, y) = f(x - 1, y) + f(x + 1, y + 1);
        out(x, y) = g(x, y - 1) - g(x + 2, y + 1);
        expected = reference(out, {21, 13});
        out.gpu_tile(x, y, xo, yo, xi, yi, 8, 4, tail);
    }

    testing::AssertionResult is_right(const Options &options = with_slots(3)) {
        return pooled_computes(out, expected, gpu(), options);
    }

    Func f{"f"}, g{"g"}, out{"out"};
    Buffer<> expected;
};

/** Each thread reads its neighbour's element of f, and later of h, which takes f's place. */
TEST_F(Language, ANeighboursValueIsLoadedAgainAfterABarrier) {
    Func h("h");
    f(x) = x * x;
    g(x) = f(x) - 3 * f(x + 1);
    h(x) = g(x) * 5;
    out(x) = h(x) ^ h(x + 1);
    expected = reference(out, {64});
    out.gpu_tile(x, xo, xi, 8);
    for (Func stage : {f, g, h}) {
        stage.compute_at(out, xo)
            .store_in(global)
            .split(x, xo, xi, 8, TailStrategy::RoundUp)
            .unroll(xo)
            .gpu_threads(xi);
    }
    EXPECT_TRUE(is_right());
}

TEST_F(Language, UpdatesWithAScan) {
    const RDom step(1, 7);
    f(x, y) = x + y;
    f(x, step) += f(x, step - 1);
    out(x, y) = f(x, y % 8) + f(x + 1, 7);
    expected = reference(out, {30, 16});
    out.gpu_tile(x, y, xo, yo, xi, yi, 8, 8);
    f.compute_at(out, xo).store_in(global).gpu_threads(x, y).update().gpu_threads(x);
    EXPECT_TRUE(is_right());
}

TEST_F(Language, IntegerAtomics) {
    const ImageParam input = random_input(UInt(8), {32, 7}, 8);
    const RDom item(0, 32);
    g(x, y) = input(x, y) + 1;
    f(x, y) = 0;
    f(g(item, y) % 8, y) += cast<int>(g(item, y));
    out(x, y) = f(x, y) * 2;
    expected = reference(out, {8, 7});
    out.bound(x, 0, 8).gpu_blocks(y).gpu_threads(x);
    f.compute_at(out, y).store_in(Halide::MemoryType::GPUShared).gpu_threads(x).update().atomic().gpu_threads(item);
    g.compute_at(out, y).store_in(Halide::MemoryType::GPUShared).gpu_threads(x);
    EXPECT_TRUE(is_right());
    EXPECT_EQ(gpu_log().launches.back().shared_bytes, 8 * 4 + 32);
    f.store_in(global);
    g.store_in(global);
    EXPECT_TRUE(is_right());
}

TEST_F(Language, FloatAtomicsInSharedMemoryAreRefusedOnlyOnOpenCl) {
    const RDom item(0, 32);
    f(x, y) = 0.0F;
    f(item % 8, y) += 1.0F;
    out(x, y) = f(x, y);
    expected = reference(out, {8, 7});
    out.bound(x, 0, 8).gpu_blocks(y).gpu_threads(x);
    f.compute_at(out, y).store_in(Halide::MemoryType::GPUShared).gpu_threads(x).update().atomic().gpu_threads(item);
    if (on_cuda()) {
        EXPECT_TRUE(is_right());
    } else {
        EXPECT_THAT(is_right().message(), AllOf(HasSubstr("Func f"), HasSubstr("atomic"), HasSubstr("Global")));
    }
}

TEST_F(Language, Rfactor) {
    const RDom item(0, 64);
    const RVar outer("outer");
    const RVar inner("inner");
    f(y) = 0;
    f(y) += item * y + 1;
    out(y) = f(y) * 2;
    expected = reference(out, {7});
    out.gpu_blocks(y);
    f.compute_at(out, y).store_in(global);
    Func partial = f.update().split(item, outer, inner, 8).rfactor(inner, xt);
    partial.compute_at(out, y).store_in(global).gpu_threads(xt).update().gpu_threads(xt);
    EXPECT_TRUE(is_right());
}

TEST_F(Language, Specializations) {
    Param<bool> fast("fast", false);
    two_stages();
    out.specialize(fast).unroll(yi, 2);
    f.compute_at(out, xo).store_in(global).gpu_threads(y).specialize(fast).gpu_threads(x);
    f.gpu_threads(x);
    g.compute_at(out, xi).store_in(global);
    enable(out, with_slots(3));
    for (const bool value : {false, true}) {
        fast.set(value);
        EXPECT_TRUE(computes(out, expected, gpu()));
    }
}

TEST_F(Language, OneFuncInAKernelAndInAParallelLoop) {
    Param<bool> on_gpu("on_gpu", false);
    f(x) = x * x;
    out(x) = f(x) + f(x + 1);
    expected = reference(out, {50});
    out.specialize(on_gpu).gpu_tile(x, xo, xi, 8, guard);
    out.split(x, xo, xi, 8, guard).parallel(xo);
    f.compute_at(out, xo).store_in(global);
    enable(out, with_slots(3));
    for (const bool value : {false, true}) {
        on_gpu.set(value);
        EXPECT_TRUE(computes(out, expected, gpu()));
        EXPECT_GT(release_pools(), 0);
    }
}

TEST_F(Language, AThreadsSlidingWindowWithFoldedStorage) {
    two_stages();
    out.reorder(yi, xi).serial(yi);
    f.store_at(out, xi).compute_at(out, yi).fold_storage(y, 4).store_in(global);
    g.compute_at(out, yi).store_in(global);
    EXPECT_TRUE(is_right());
}

TEST_F(Language, HoistedStorage) {
    two_stages();
    out.serial(yi);
    f.hoist_storage(out, xo).compute_at(out, yi).store_in(global).gpu_threads(x);
    g.hoist_storage_root().compute_at(out, xi).store_in(global);
    EXPECT_TRUE(is_right());
}

TEST_F(Language, ComputeWith) {
    f(x, y) = x * y;
    g(x, y) = cast<int16_t>(x - y);
    out(x, y) = f(x + 1, y) + f(x, y + 1) + g(x, y) * g(x + 1, y + 1);
    expected = reference(out, {24, 12});
    out.gpu_tile(x, y, xo, yo, xi, yi, 8, 4);
    for (const Var &level : {xo, yi}) {
        f.compute_at(out, level).store_in(global).gpu_threads(x);
        g.compute_at(out, level).store_in(global).gpu_threads(x).compute_with(f, x);
        EXPECT_TRUE(is_right());
    }
}

TEST_F(Language, VectorizedAndUnrolledLoopsInEveryLayout) {
    two_stages(TailStrategy::ShiftInwards);
    out.split(xi, xi, xt, 4).vectorize(xt).split(yi, yi, yt, 2).reorder(xt, yt, xi, yi).serial(yt).unroll(yt);
    f.compute_at(out, xo).split(x, x, xt, 4).vectorize(xt).gpu_threads(x, y);
    g.compute_at(out, yt).vectorize(x, 4, TailStrategy::RoundUp).unroll(y);
    for (const Halide::MemoryType layout : {global, MemoryType::GlobalContiguous, MemoryType::GlobalInterleaved}) {
        f.store_in(layout);
        g.store_in(layout);
        EXPECT_TRUE(is_right());
    }
}

TEST_F(Language, StorageOfRunTimeSizeInsideUnrolledLoops) {
    two_stages();
    out.split(xi, xi, xt, 4, guard)
        .split(yi, yi, yt, 2, guard)
        .reorder(xt, yt, xi, yi)
        .serial(xt)
        .serial(yt)
        .unroll(yt);
    g.compute_at(out, yt).store_in(global).split(x, x, xt, 4, TailStrategy::RoundUp);
    EXPECT_TRUE(is_right());
    out.reorder(xi, yi, yt);
    g.compute_at(out, xi);
    f.compute_at(out, yt).split(x, x, xt, 4, TailStrategy::RoundUp).gpu_threads(xt);
    EXPECT_TRUE(is_right());
}

TEST_F(Language, StorageInsideAVectorizedLoop) {
    two_stages(TailStrategy::ShiftInwards);
    out.split(xi, xi, xt, 4).vectorize(xt);
    g.compute_at(out, xt).store_in(global);
    EXPECT_TRUE(is_right());
}

TEST_F(Language, LanesRunAsThreadsBesideAPooledBlock) {
    two_stages();
    out.gpu_lanes(xi);
    f.compute_at(out, xo).store_in(global).gpu_lanes(x);
    g.compute_at(out, yi).store_in(Halide::MemoryType::Register).gpu_lanes(x);
    EXPECT_TRUE(is_right());
}

TEST_F(Language, PrivateStorageBesideStorageOfARow) {
    two_stages();
    f.compute_at(out, yi).store_in(Halide::MemoryType::Stack);
    g.compute_at(out, yi).store_in(global).gpu_threads(x);
    EXPECT_TRUE(is_right());
}

TEST_F(Language, WrappersAndNamesThatArePrefixes) {
    Func longer("f_in");
    f(x) = x * 3;
    longer(x) = f(x) + f(x + 2);
    out(x) = longer(x) * longer(x + 1);
    expected = reference(out, {50});
    out.gpu_tile(x, xo, xi, 8, guard);
    f.in(longer).compute_at(out, xo).store_in(global).gpu_threads(x);
    longer.compute_at(out, xo).gpu_threads(x);
    EXPECT_TRUE(is_right());
    EXPECT_GT(gpu_log().launches.back().shared_bytes, 0);
    EXPECT_EQ(gpu_log().launches.back().blocks, 3);
}

TEST_F(Language, SeveralKernelsAndOutputsShareOnePool) {
    Func other("other");
    Func wide("wide");
    two_stages();
    wide(x) = x * 7;
    other(x) = wide(x) + wide(x + 500) + g(x, 0);
    const Buffer<> other_expected = reference(other, {40});
    g.compute_root().gpu_tile(x, y, xo, yo, xi, yi, 4, 4, guard);
    f.compute_at(g, xo).store_in(global).gpu_threads(x, y);
    other.gpu_tile(x, xo, xi, 8);
    wide.compute_at(other, xo).store_in(global).split(x, x, xt, 8, guard).gpu_threads(xt);

    Pipeline pipeline({out, other});
    enable(pipeline, with_slots(3));
    Buffer<int> first(21, 13);
    Buffer<int> second(40);
    pipeline.realize({first, second}, gpu());
    first.copy_to_host();
    second.copy_to_host();
    EXPECT_TRUE(same_values(first, expected));
    EXPECT_TRUE(same_values(second, other_expected));
    EXPECT_EQ(release_pools(), 3 * 2048);  // the larger of the two: 508 ints, aligned
}

TEST_F(Language, KernelsInsideSerialAndParallelHostLoops) {
    f(x, y) = x * x + y;
    g(x, y) = f(x, y) + f(x + 3, y);
    out(x, y) = g(x, y) * 2;
    expected = reference(out, {30, 6});
    g.compute_at(out, y).gpu_tile(x, xo, xi, 8, guard);
    f.compute_at(g, xo).store_in(global).gpu_threads(x);
    EXPECT_TRUE(is_right());
    out.parallel(y);
    g.store_in(global);
    EXPECT_TRUE(is_right());
    EXPECT_EQ(release_pools(), 3 * 128);
}

TEST_F(Language, StorageOutsideTheLoopThatItIsComputedIn) {
    two_stages();
    f.store_root().compute_at(out, xo).store_in(global).gpu_threads(x, y);
    g.store_root().allow_race_conditions().compute_at(out, xi);
    EXPECT_TRUE(is_right());
}

TEST_F(Language, AStageThatIsSkipped) {
    Param<bool> wanted("wanted", false);
    f(x) = x * x;
    out(x) = select(wanted, f(x) + f(x + 1), x);
    const Buffer<> without = reference(out, {50});
    wanted.set(true);
    const Buffer<> with = reference(out, {50});
    out.gpu_tile(x, xo, xi, 8, guard);
    f.compute_at(out, xo).store_in(global).gpu_threads(x);
    enable(out, with_slots(3));
    EXPECT_TRUE(computes(out, with, gpu()));
    wanted.set(false);
    EXPECT_TRUE(computes(out, without, gpu()));
}

TEST_F(Language, AStageThatSomeTilesSkipAndWhoseSizeVaries) {
    for (const bool by_where : {true, false}) {
        for (const bool is_fused : {true, false}) {
            for (const bool is_per_thread : {true, false}) {
                Func producer("producer");
                Func total("total");
                Func result("result");
                producer(x, y) = x * 3 + y;
                RDom r(0, 20);
                const Expr value = by_where ? Expr(producer(r, y)) : producer(r, y) + producer(r, y / 2);
                r.where(by_where ? y < 4 : Internal::const_true());
                total(x, y) += by_where ? value : select(y < 4, value, x);
                // Either way, the rows that a thread asks for are a quotient.
                result(x, y) = total(x, is_fused ? Expr(y) : y * 3 / 2);
                const Buffer<> wanted = reference(result, {3, 9});
                is_fused ? result.fuse(x, y, y) : result.reorder(y, x);
                result.split(y, yo, yi, 4, is_fused ? guard : TailStrategy::ShiftInwards)
                    .gpu_blocks(yo)
                    .gpu_threads(yi);
                total.compute_at(result, yi);
                producer.compute_at(result, is_per_thread ? yi : yo).store_in(global);
                EXPECT_TRUE(pooled_computes(result, wanted, gpu())) << by_where << is_fused << is_per_thread;
            }
        }
    }
}

TEST_F(Language, AScalarAndABool) {
    f() = sum(RDom(0, 10) * Param<int>("scale", 3));
    g(x) = x % 3 == 0;
    out(x) = select(g(x) || g(x + 1), f(), x);
    expected = reference(out, {50});
    out.gpu_tile(x, xo, xi, 8, guard);
    f.compute_at(out, xo).store_in(global);
    g.compute_at(out, xo).store_in(global).gpu_threads(x);
    EXPECT_TRUE(is_right());
}

TEST_F(Language, StockHeapBesideThePool) {
    two_stages();
    f.compute_at(out, xo).store_in(Halide::MemoryType::Heap).gpu_threads(x, y);
    g.compute_at(out, xo).store_in(global).gpu_threads(x, y);
    EXPECT_TRUE(is_right());
}

TEST_F(Language, TargetFeatures) {
    two_stages();
    f.compute_at(out, xo).store_in(global).gpu_threads(x, y);
    g.compute_at(out, xi).store_in(global).vectorize(x, 4, TailStrategy::RoundUp);
    out.jit_handlers().custom_print = [](JITUserContext *, const char *) {};
    for (const Target::Feature feature : {Target::Profile, Target::NoAsserts, Target::LargeBuffers, Target::Debug}) {
        EXPECT_TRUE(pooled_computes(out, expected, gpu().with_feature(feature))) << Target::feature_to_name(feature);
    }
}

}  // namespace
}  // namespace spillway::test
