// Every kernel that this machine can run is some layer's choice, and is right. This program is made of the library's
// own objects, with a list of kernels that notes each call.

#include <set>
#include <utility>

#include <spillway/sparse/frozen.h>

#include "sparse/layer_case.h"
#include "sparse/run/prebuilt.h"

#define SPILLWAY_KERNEL(function, ...) extern "C" int function(void **);
#include "kernel_table.inc"
#undef SPILLWAY_KERNEL

namespace spillway::sparse {
namespace {

std::set<std::string> kernels_that_ran;

struct Listed {
    const char *name;
    Build build;
};

std::vector<Listed> watched_builds() {
#define SPILLWAY_KERNEL(function, name, back_end, type, rows, columns)                                                 \
    {#function, {&kernel_named(name), Type::type, {rows, columns}, BackEnd::back_end, [](void **arguments) {           \
                     kernels_that_ran.insert(#function);                                                               \
                     return function(arguments);                                                                       \
                 }}},
    return {
#include "kernel_table.inc"
    };
#undef SPILLWAY_KERNEL
}

}  // namespace

std::vector<Build> list_builds() {
    std::vector<Build> builds;
    for (const Listed &listed : watched_builds()) {
        builds.push_back(listed.build);
    }
    return builds;
}

namespace test {
namespace {

void run_pointwise(const LayerOptions &options) {
    const Layer layer(from_dense({1, 1, {1}}), options);
    Tensor y(2, 1, options.type);
    y.assign({-1, 3});
    Tensor total(1, 1);
    layer.grad_relu(y, y, y);
    layer.grad_bias(y, total);
    layer.combine(total, 1, total, 1);
    EXPECT_THAT(total.values(), testing::ElementsAre(6));
}

void run_frozen(const Build &build) {
    const Pattern pattern = uneven_pattern(256, 256, build.kernel->kind == Kind::Bitmap ? 0.2 : 0.08, 1, {}, 0);
    const FrozenLayer layer(random_matrix(pattern, 1), {}, {WeightType::BFloat16});
    for (const int batch : {8, 16, 32, 64, 128}) {
        const Tensor x = random_tensor(batch, 256, 2, build.type);
        Tensor y(batch, 256, build.type);
        layer.forward(x, y);
        EXPECT_LT(worst_error(reference_forward(layer.weights(), x.values(), batch), y.values(), build.type), 1);
    }
}

void run_packets(const Build &build) {
    const FrozenLayer layer(random_matrix(uneven_pattern(20, 30, 0.3, 1), 1), {Device::Cuda, build.type, {}},
                            {build.kernel->weights});
    const int batch = build.kernel->shape != nullptr ? build.kernel->shape({}, {}).strip : 1;
    const Tensor x = random_tensor(batch, 30, 2, build.type);
    Tensor y(batch, 20, build.type);
    layer.forced(build.kernel->schedule).forward(x, y);
    layer.mend(x, y);
    EXPECT_LT(worst_error(reference_forward(layer.weights(), x.values(), batch), y.values(), build.type), 1);
    Tensor rows(20, 30, build.type);
    layer.dense_rows(0, rows);
}

/** Layers of a build's type and block, at the batches and layouts that set the kernels apart. */
void try_to_reach(const Listed &listed, Device device) {
    const Build &build = listed.build;
    LayerOptions options{device, build.type, build.block};
    if (build.kernel->kind == Kind::Bitmap || build.kernel->kind == Kind::Widening) {
        return run_frozen(build);
    }
    if (build.kernel->kind >= Kind::PacketRows && build.kernel->kind <= Kind::PacketMend) {
        return run_packets(build);
    }
    if (build.kernel->kind == Kind::GatherRounded && build.back_end == BackEnd::Baseline) {
        // It packs wide values on the host for the kernels of other back ends, in a frozen layer that is nearly empty.
        const CpuLimit best(2);
        const Matrix w = rounded(random_matrix(uneven_pattern(64, 1 << 17, 0.001, 1), 1), build.type);
        EXPECT_EQ(FrozenLayer(w, {device, build.type}).weights().values(), w.values());
        return;
    }
    if (build.kernel->shape == nullptr) {
        run_pointwise(options);
    }
    std::vector patterns = {uneven_pattern(64, 64, 0.3, 1, build.block)};
    if (device == Device::Cpu) {
        // One that is mostly copying, one where that is a part, and one that is too wide for slabs.
        patterns.insert(patterns.end(),
                        {uneven_pattern(32, 256, 0.01, 1, build.block), uneven_pattern(256, 256, 0.08, 1, build.block),
                         uneven_pattern(2, 1 << 16, 0.2, 1, build.block)});
    }
    for (const Pattern &pattern : patterns) {
        for (const int batch : {1, 4, 8, 16, 20, 32, 128, 256}) {
            for (const Memory memory : {Memory::BatchMajor, Memory::FeatureMajor}) {
                if (kernels_that_ran.count(listed.name) == 0 &&
                    (pattern.columns() <= 256 || batch == 1 || batch == 8 || batch == 32 || batch == 128)) {
                    expect_right({pattern, batch, options, memory, memory}, true);
                }
            }
        }
        const Matrix w = rounded(random_matrix(pattern, 1), build.type);
        if (kernels_that_ran.count(listed.name) == 0) {
            EXPECT_EQ(FrozenLayer(w, options).weights().values(), w.values());
        }
    }
}

SPILLWAY_ON_EACH_DEVICE(Table);

void expect_every_kernel_to_run(Device device) {
    const BackEnd best = open_back_end(device);
    int tried = 0;
    for (const Listed &listed : watched_builds()) {
        const BackEnd back_end = listed.build.back_end;
        // The tests of operands that are far apart, and of the PyTorch package, run the kernels from Copy on.
        if ((device == Device::Cpu ? back_end <= best : back_end == best) && listed.build.kernel->kind < Kind::Copy) {
            const CpuLimit limit(static_cast<unsigned>(back_end));
            try_to_reach(listed, device);
            EXPECT_EQ(kernels_that_ran.count(listed.name), 1) << listed.name;
            tried++;
        }
    }
    std::cout << tried << " kernels can run here\n";
    EXPECT_GT(tried, 20);
}

TEST_P(Table, HasNoKernelThatNeverRuns) {
    expect_every_kernel_to_run(GetParam());
    if (GetParam() == Device::Cuda && spillway::test::interpreter() != nullptr) {
        EXPECT_EQ(open_back_end(Device::Cuda), BackEnd::Cuda80);
        const int usual = std::exchange(spillway::test::interpreter()->compute_capability, 7);
        EXPECT_EQ(open_back_end(Device::Cuda), BackEnd::Cuda50);
        expect_every_kernel_to_run(Device::Cuda);
        spillway::test::interpreter()->compute_capability = usual;
    }
}

TEST(KernelTable, HasEveryRecordBuiltAndWhole) {
    const std::vector<Build> builds = list_builds();
    std::set<std::string> names;
    for (const KernelRecord &kernel : kernel_table()) {
        SCOPED_TRACE(kernel.name);
        EXPECT_TRUE(names.insert(kernel.name).second);
        const bool needs_x86 = kernel.forms.front().back_ends.front() == BackEnd::Avx2;
        EXPECT_TRUE(needs_x86 || std::any_of(builds.begin(), builds.end(),
                                             [&](const Build &build) { return build.kernel == &kernel; }));
        if (kernel.kind == Kind::Product || kernel.kind == Kind::Dots) {
            EXPECT_TRUE(kernel.shape && kernel.takes && kernel.cost && kernel.scratch);
        }
    }
}

}  // namespace
}  // namespace test
}  // namespace spillway::sparse
