// An enabled pipeline for a GPU API that has no pool.

#include "lowering/pass.h"
#include "support/halide_test.h"

namespace spillway::test {
namespace {

using namespace Internal;

/** Lets our device run what the pass makes of a Metal kernel. */
class Relabel : public IRMutator {
public:
    explicit Relabel(DeviceAPI to) : api(to) {}

private:
    using IRMutator::visit;

    Stmt visit(const For *op) override {
        return For::make(op->name, op->min, op->extent, op->for_type, op->partition_policy,
                         is_gpu(op->for_type) ? api : op->device_api, mutate(op->body));
    }

    Expr visit(const Call *op) override {
        return op->name == "halide_metal_device_interface" ? make_device_interface_call(api) : IRMutator::visit(op);
    }

    DeviceAPI api;
};

class OtherApis : public OnGpu {
protected:
    /** Blocks' Funcs of two types, a thread's of fixed size, and a thread's of run-time size. */
    OtherApis() {
        const RDom tap(0, reach);
        ints(x) = x * x;
        floats(x) = cast<float>(ints(x) + ints(x + 1));
        fixed(x) = cast<int>(floats(x)) + x;
        sized(x) = x * 3;
        out(x) = fixed(x) + fixed(x + 1) + sum(sized(x + tap));
        expected = reference(out, {64});
        out.gpu_tile(x, xo, xi, 16).set_estimate(x, 0, 64);
        ints.compute_at(out, xo).gpu_threads(x);
        floats.compute_at(out, xo).gpu_threads(x);
        fixed.compute_at(out, xi);
        sized.compute_at(out, xi);
    }

    static int shared_allocations(const Stmt &s) {
        return count_nodes<Allocate>(
            s, [](const Allocate *op) { return op->memory_type == Halide::MemoryType::GPUShared; });
    }

    static int calls_to(const Stmt &s, const std::string &prefix) {
        return count_nodes<Call>(s, [&](const Call *op) { return starts_with(op->name, prefix); });
    }

    Param<int> reach{"reach", 5};
    Func ints{"ints"}, floats{"floats"}, fixed{"fixed"}, sized{"sized"}, out{"out"};
    Buffer<> expected;
};

TEST_F(OtherApis, CompileWithFuncsWhereStockHalidePutsThem) {
    for (const char *name :
         {"arm-64-osx-metal", "x86-64-linux-vulkan", "wasm-32-wasmrt-webgpu", "x86-64-windows-d3d12compute"}) {
        const Target target(name);
        const Stmt stock = out.compile_to_module({reach}, "stock", target).get_conceptual_stmt();
        const Stmt ours = lowered(out, target);
        EXPECT_EQ(shared_allocations(ours), shared_allocations(stock)) << name;
        EXPECT_EQ(calls_to(ours, "halide_device_malloc"), calls_to(stock, "halide_device_malloc")) << name;
        EXPECT_EQ(calls_to(ours, "spillway"), 0) << name;
    }
}

TEST_F(OtherApis, GiveTheRightValues) {
    for (const Halide::MemoryType memory : {Halide::MemoryType::Auto, Halide::MemoryType::Heap}) {
        ints.store_in(memory);
        Func enabled = out;
        Options options;
        options.adopt_heap = true;
        enable(enabled, options);
        Func relabelled(enabled.function());
        relabelled.add_custom_lowering_pass(new Relabel(DeviceAPI::Metal));
        relabelled.add_custom_lowering_pass(enabled.custom_lowering_passes().front().pass, nullptr);
        relabelled.add_custom_lowering_pass(new Relabel(get_default_device_api_for_target(gpu())));
        EXPECT_TRUE(computes(relabelled, expected, gpu())) << memory;
        EXPECT_EQ(gpu_log().launches.back().blocks, 4);
        EXPECT_EQ(gpu_log().launches.back().shared_bytes, memory == Halide::MemoryType::Auto ? (18 + 17) * 4 : 17 * 4);
        EXPECT_EQ(release_pools(), 0);
    }
}

TEST_F(OtherApis, ExplainSaysWhy) {
    const MemoryPlan plan = explain(out, cpu().with_feature(Target::Metal), Device());
    EXPECT_EQ(plan.launches.at(0).shared_bytes, (18 + 17) * 4);
    EXPECT_THAT(plan.table(), AllOf(HasSubstr("on Metal"), HasSubstr("where Halide puts it")));
}

}  // namespace
}  // namespace spillway::test
