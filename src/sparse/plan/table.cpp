// Every kernel. The planner, the build, LayerFuncs and the tests all walk this table. Of two that cost the same, the
// earlier is chosen. docs/kernels.md says how to add one.

#include <array>

#include "sparse/pack/gpu_shape.h"
#include "sparse/plan/costs.h"
#include "sparse/plan/gpu_costs.h"
#include "sparse/plan/kernel.h"
#include "sparse/plan/scratch.h"
#include "sparse/windows/layout.h"

namespace spillway::sparse {

namespace stages {
ProductStages cpu_product, direct_cpu_product, gpu_product;
DotsStages cpu_dots, gpu_dots, gpu_patches;
BackwardStages cpu_backward;
}  // namespace stages

#ifdef SPILLWAY_WITH_STAGES
#define SPILLWAY_STAGES(name) stages::name
#else
#define SPILLWAY_STAGES(name) nullptr
#endif

namespace {

/** The part of a block that a kernel keeps in registers. */
Block tile_of(Block block, int most_rows = 4) {
    return {largest_divisor(block.rows, most_rows), largest_divisor(block.columns, 16)};
}

/** A band's sums, for a strip of 64, take 64 KB: an eighth of the smallest second cache. */
KernelShape cpu_product_shape(Block tile, int strip, int ways) {
    KernelShape shape{tile, strip, ways, 256 % tile.rows == 0 ? 256 : 64 * tile.rows};
    shape.has_panel = true;
    return shape;
}

/** Two FMA units of latency four need eight sums in flight. The other registers hold the loads. */
int sums_in_registers(const Processor &processor) {
    return processor.registers > 16 ? 16 : 12;
}

KernelShape wide_product(const Processor &processor, Block block) {
    const Block tile = tile_of(block);
    const int vectors = std::min(sums_in_registers(processor) / tile.rows, 4);
    const int ways = std::clamp(sums_in_registers(processor) / (vectors * tile.rows), 1, vectors == 4 ? 3 : 4);
    return cpu_product_shape(tile, vectors * processor.lanes, ways);
}

KernelShape direct_product(const Processor &processor, Block block) {
    KernelShape shape = wide_product(processor, block);
    shape.columns_per_word = shape.ways;
    shape.is_direct = true;
    return shape;
}

KernelShape narrow_product(const Processor &processor, Block block) {
    const Block tile = tile_of(block);
    const int vectors = processor.registers > 16 ? 2 : 1;
    const int ways = std::clamp(sums_in_registers(processor) / (vectors * tile.rows), 1, 4);
    return cpu_product_shape(tile, vectors * processor.lanes, ways);
}

KernelShape narrow_direct_product(const Processor &processor, Block block) {
    KernelShape shape = direct_product(processor, block);
    shape.strip /= 2;
    return shape;
}

/** The strips differ, but not the packing, so that a frozen layer needs one copy for them all. */
template<int vectors>
KernelShape slab_product(const Processor &processor, Block /*block*/) {
    KernelShape shape = cpu_product_shape({}, vectors * processor.lanes, sums_in_registers(processor) / 4);
    shape.has_slabs = true;
    shape.has_wide_values = true;
    return shape;
}

template<int strip>
KernelShape in_place_product(const Processor & /*processor*/, Block /*block*/) {
    KernelShape shape = cpu_product_shape({}, strip, 1);
    shape.has_panel = false;
    shape.is_direct = true;
    return shape;
}

/** Its tasks take the whole batch. */
KernelShape window_product(const Processor &processor, Block /*block*/) {
    KernelShape shape{{}, INT32_MAX, processor.lanes, windows::band_rows, 1, windows::unit_steps};
    shape.has_slabs = true;
    // AVX2 permutes one vector at a time.
    shape.window = processor.lanes == 16 ? 32 : 8;
    shape.has_wide_values = true;
    return shape;
}

KernelShape lanes_product(const Processor & /*processor*/, Block block) {
    const Block tile = tile_of(block, 32);
    KernelShape shape = cpu_product_shape(tile, 1, tile.rows == 1 ? 8 : 1);
    shape.columns_per_word = tile.rows == 1 ? 2 : 1;
    return shape;
}

/** A long strip spreads the cost of folding each sum's lanes, and a short one lets more columns stay in the cache.
 * A strip of 0 is one vector. */
template<int strip, bool is_direct = false>
KernelShape cpu_dots_shape(const Processor &processor, Block block) {
    const int rows = tile_of(block).rows;
    const int ways = rows == 1 ? 8 : rows == 4 ? processor.registers / 8 : 4;
    KernelShape shape{{rows, 1}, strip > 0 ? strip : processor.lanes, ways, 512 / rows * rows};
    shape.depth = rows == 1 ? std::max(processor.lanes / ways, 1) : 1;
    shape.has_panel = true;
    shape.is_direct = is_direct;
    return shape;
}

KernelShape in_place_dots(const Processor &processor, Block /*block*/) {
    KernelShape shape{{}, 16 * processor.lanes, 4, 512, 1, processor.lanes / 4};
    shape.is_direct = true;
    return shape;
}

template<int vectors>
KernelShape cpu_backward_shape(const Processor &processor, Block /*block*/) {
    KernelShape shape{{}, vectors * processor.lanes, 8};
    shape.has_panel = true;
    shape.has_wide_values = true;
    return shape;
}

/** A thread sums `lanes` samples of a piece. A block has twice as many pieces as rows, so that long rows can be cut. */
template<int strip, Loads loads>
KernelShape gpu_product_shape(const Processor & /*processor*/, Block block) {
    KernelShape shape{tile_of(block), strip};
    shape.lanes = std::min(strip, gpu_processor.lanes);
    shape.ways = gpu::warp_threads / gpu::vectors(shape);
    shape.band_rows = gpu::pieces(shape) / 2 * shape.tile.rows;
    shape.depth = shape.tile.columns == 1 ? 4 : 1;
    shape.loads = loads;
    shape.has_wide_values = true;
    return shape;
}

/** A strip is one sector of each feature: the least that is read and written whole, and so the longest panel. */
template<int lanes, Loads loads>
KernelShape gpu_panel_shape(const Processor &processor, Block block) {
    KernelShape shape = gpu_product_shape<1, loads>(processor, block);
    shape.lanes = lanes;
    shape.strip = 2 * lanes;
    shape.depth = 8;
    shape.columns_per_word = 2;
    shape.has_column_pairs = true;
    shape.has_panel = true;
    return shape;
}

/** More than four sums of four lanes would spill from 64 registers. */
template<int strip, Loads loads>
KernelShape gpu_dots_shape(const Processor & /*processor*/, Block block) {
    const int rows = tile_of(block).rows;
    KernelShape shape{{rows, 1}, strip, 4 / rows};
    shape.loads = loads;
    return shape;
}

/** A strip has a vector in each bank. */
template<int lanes, Loads loads>
KernelShape gpu_patches_shape(const Processor & /*processor*/, Block /*block*/) {
    KernelShape shape{{}, gpu::vector_banks * lanes, 8};
    shape.lanes = lanes;
    shape.loads = loads;
    shape.has_panel = true;
    return shape;
}

bool any_operands(const KernelShape & /*shape*/, const Request & /*request*/) {
    return true;
}

bool a_strip_in_place(const KernelShape &shape, const Request &request) {
    return request.rows_in_place && request.batch >= shape.strip;
}

bool both_strips_in_place(const KernelShape &shape, const Request &request) {
    return a_strip_in_place(shape, request) && request.layout == Layout::FeatureMajor;
}

/** At more it would lose, and pricing it takes a walk of the pattern. */
bool a_few_samples(const KernelShape & /*shape*/, const Request &request) {
    return request.batch <= 16 || request.forced == Schedule::Lanes;
}

/** Dots can't overlap their last strip with the one before: a zero would turn dY's Inf into NaN. */
bool whole_strips_in_place(const KernelShape &shape, const Request &request) {
    return request.rows_in_place && request.batch % shape.strip == 0;
}

bool both_in_whole_strips(const KernelShape &shape, const Request &request) {
    return whole_strips_in_place(shape, request) && request.layout == Layout::FeatureMajor;
}

bool its_loads(const KernelShape &shape, const Request &request) {
    return shape.loads == Loads::Singles || shape.loads == request.loads;
}

std::vector<Kernel> list_kernels() {
    const std::vector cpus = {BackEnd::Baseline, BackEnd::Avx2, BackEnd::Avx512};
    const std::vector vector_cpus = {BackEnd::Avx2, BackEnd::Avx512};
    const std::vector gpus = {BackEnd::OpenCL, BackEnd::Cuda50, BackEnd::Cuda80};
    const std::vector every_type = {Type::Float32, Type::Float16, Type::BFloat16};
    const std::vector float32 = {Type::Float32};
    const std::vector halves = {Type::Float16, Type::BFloat16};
    const std::vector<Block> tuned;
    using S = Schedule;
    using L = Loads;
    using In = InPipelines;

    // clang-format off
    return {
        // name, kind, {back ends, types, blocks}...,
        // schedule, shape, what it takes, partition, cost, scratch, in pipelines, stages

        // Samples fill four vectors, two or one. X is copied a slab at a time, into the nearest cache.
        {"product_slabs_4", Kind::Product, {{vector_cpus, every_type}},
         S::Rows, slab_product<4>, any_operands, product_partition, cpu_product_cost, cpu_product_scratch,
         In::Never, SPILLWAY_STAGES(cpu_product)},
        {"product_slabs_2", Kind::Product, {{vector_cpus, every_type}},
         S::Rows, slab_product<2>, any_operands, product_partition, cpu_product_cost, cpu_product_scratch,
         In::Never, SPILLWAY_STAGES(cpu_product)},
        {"product_slabs_1", Kind::Product, {{vector_cpus, every_type}},
         S::Rows, slab_product<1>, any_operands, product_partition, cpu_product_cost, cpu_product_scratch,
         In::Never, SPILLWAY_STAGES(cpu_product)},
        // All of X's strip is copied at once, so a task holds one band's sums. It takes blocks too.
        {"product_wide", Kind::Product, {{cpus, every_type}, {cpus, float32, {{4, 4}, {16, 16}}}, {cpus, {}, tuned}},
         S::Rows, wide_product, any_operands, product_partition, cpu_product_cost, cpu_product_scratch,
         In::AnyBlock, SPILLWAY_STAGES(cpu_product)},
        // The same, but each row's last segment stores it straight to a feature-major result.
        {"product_direct", Kind::Product, {{vector_cpus, float32, {{1, 1}, {4, 4}, {16, 16}}}, {vector_cpus, {}, tuned}},
         S::Rows, direct_product, a_strip_in_place, product_partition, cpu_product_cost, cpu_product_scratch,
         In::Never, SPILLWAY_STAGES(direct_cpu_product)},
        {"product_direct_narrow", Kind::Product, {{{BackEnd::Avx512}, float32}},
         S::Rows, narrow_direct_product, a_strip_in_place, product_partition, cpu_product_cost, cpu_product_scratch,
         In::Never, SPILLWAY_STAGES(direct_cpu_product)},
        // For batches that would leave those vectors half empty.
        {"product_narrow", Kind::Product, {{cpus, float32}},
         S::Rows, narrow_product, any_operands, product_partition, cpu_product_cost, cpu_product_scratch,
         In::SingleEntries, SPILLWAY_STAGES(cpu_product)},
        // One row at a time, with no padding, so that a feature-major X is read where it lies.
        {"product_in_place_256", Kind::Product, {{{BackEnd::Avx512}, float32}},
         S::Rows, in_place_product<256>, both_strips_in_place, nullptr, cpu_in_place_cost, cpu_product_scratch,
         In::Never, SPILLWAY_STAGES(direct_cpu_product)},
        {"product_in_place_64", Kind::Product, {{vector_cpus, float32}},
         S::Rows, in_place_product<64>, both_strips_in_place, nullptr, cpu_in_place_cost, cpu_product_scratch,
         In::Never, SPILLWAY_STAGES(direct_cpu_product)},
        {"product_in_place_32", Kind::Product, {{vector_cpus, float32}},
         S::Rows, in_place_product<32>, both_strips_in_place, nullptr, cpu_in_place_cost, cpu_product_scratch,
         In::Never, SPILLWAY_STAGES(direct_cpu_product)},
        // Rows fill the vector, and X is looked up in registers.
        {"product_windows", Kind::Product, {{vector_cpus, every_type}},
         S::Lanes, window_product, a_few_samples, nullptr, cpu_windows_cost, no_pool,
         In::Never, nullptr, nullptr, nullptr, false},
        // One sample at a time, with rows across the vector.
        {"product_lanes", Kind::Product, {{cpus, float32, {{1, 1}, {32, 1}}}},
         S::Lanes, lanes_product, any_operands, nullptr, cpu_lanes_cost, cpu_product_scratch,
         In::SingleEntries, SPILLWAY_STAGES(cpu_product)},

        {"dots_wide", Kind::Dots, {{cpus, every_type}, {cpus, float32, {{4, 4}}}, {cpus, {}, tuned}},
         S::Rows, cpu_dots_shape<64>, any_operands, dots_partition, cpu_dots_cost, cpu_dots_scratch,
         In::AnyBlock, nullptr, SPILLWAY_STAGES(cpu_dots)},
        {"dots_narrow", Kind::Dots, {{cpus, float32}, {vector_cpus, halves}},
         S::Rows, cpu_dots_shape<32>, any_operands, dots_partition, cpu_dots_cost, cpu_dots_scratch,
         In::SingleEntries, nullptr, SPILLWAY_STAGES(cpu_dots)},
        // One vector of samples, for the least scratch.
        {"dots_slim", Kind::Dots, {{cpus, float32}, {vector_cpus, halves}},
         S::Rows, cpu_dots_shape<0>, any_operands, dots_partition, cpu_dots_cost, cpu_dots_scratch,
         In::SingleEntries, nullptr, SPILLWAY_STAGES(cpu_dots)},
        // Reads a feature-major dY where it lies.
        {"dots_direct", Kind::Dots, {{vector_cpus, float32}},
         S::Rows, cpu_dots_shape<64, true>, whole_strips_in_place, dots_partition, cpu_dots_cost, cpu_dots_scratch,
         In::Never, nullptr, SPILLWAY_STAGES(cpu_dots)},
        // And X too, in long strips and short chunks, for layers so sparse that copying would be most of the work.
        {"dots_in_place", Kind::Dots, {{vector_cpus, float32}},
         S::Rows, in_place_dots, both_in_whole_strips, nullptr, cpu_dots_cost, no_pool,
         In::Never, nullptr, SPILLWAY_STAGES(cpu_dots)},

        // Both gradients in one walk.
        {"backward_wide", Kind::Backward, {{vector_cpus, every_type}},
         S::Rows, cpu_backward_shape<4>, any_operands, backward_partition, cpu_backward_cost, nullptr,
         In::Never, nullptr, nullptr, SPILLWAY_STAGES(cpu_backward)},
        {"backward_narrow", Kind::Backward, {{{BackEnd::Avx512}, every_type}},
         S::Rows, cpu_backward_shape<2>, any_operands, backward_partition, cpu_backward_cost, nullptr,
         In::Never, nullptr, nullptr, SPILLWAY_STAGES(cpu_backward)},

        // A block copies its strip of X to a panel, and each thread takes it through one piece.
        {"product_panel_strided", Kind::Product, {{gpus, float32}},
         S::Panels, gpu_panel_shape<4, L::Singles>, its_loads, gpu_product_partition, gpu_product_cost, gpu_product_scratch,
         In::SingleEntries, SPILLWAY_STAGES(gpu_product)},
        {"product_panel_samples", Kind::Product, {{gpus, float32}},
         S::Panels, gpu_panel_shape<4, L::Samples>, its_loads, gpu_product_partition, gpu_product_cost, gpu_product_scratch,
         In::Never, SPILLWAY_STAGES(gpu_product)},
        {"product_panel_features", Kind::Product, {{gpus, float32}},
         S::Panels, gpu_panel_shape<4, L::Features>, its_loads, gpu_product_partition, gpu_product_cost, gpu_product_scratch,
         In::Never, SPILLWAY_STAGES(gpu_product)},
        {"product_panel_strided_halves", Kind::Product, {{gpus, halves}},
         S::Panels, gpu_panel_shape<8, L::Singles>, its_loads, gpu_product_partition, gpu_product_cost, gpu_product_scratch,
         In::Never, SPILLWAY_STAGES(gpu_product)},
        {"product_panel_samples_halves", Kind::Product, {{gpus, halves}},
         S::Panels, gpu_panel_shape<8, L::Samples>, its_loads, gpu_product_partition, gpu_product_cost, gpu_product_scratch,
         In::Never, SPILLWAY_STAGES(gpu_product)},
        {"product_panel_features_halves", Kind::Product, {{gpus, halves}},
         S::Panels, gpu_panel_shape<8, L::Features>, its_loads, gpu_product_partition, gpu_product_cost, gpu_product_scratch,
         In::Never, SPILLWAY_STAGES(gpu_product)},
        // X is read where it lies, by eight threads for each piece.
        {"product_strided", Kind::Product, {{gpus, every_type}, {gpus, float32, {{4, 4}}}, {gpus, {}, tuned}},
         S::Rows, gpu_product_shape<32, L::Singles>, its_loads, nullptr, gpu_product_cost, gpu_product_scratch,
         In::AnyBlock, SPILLWAY_STAGES(gpu_product)},
        {"product_quads", Kind::Product, {{gpus, float32, {{1, 1}, {4, 4}}}, {gpus, {}, tuned}},
         S::Rows, gpu_product_shape<32, L::Samples>, its_loads, nullptr, gpu_product_cost, gpu_product_scratch,
         In::Never, SPILLWAY_STAGES(gpu_product)},
        // A thread sums one sample of a piece.
        {"product_single", Kind::Product, {{gpus, every_type}},
         S::Lanes, gpu_product_shape<1, L::Singles>, its_loads, nullptr, gpu_product_cost, gpu_product_scratch,
         In::SingleEntries, SPILLWAY_STAGES(gpu_product)},

        // A block copies a patch's strips of X and dY to panels, and each thread has one chunk.
        {"dots_patch_strided", Kind::Dots, {{gpus, float32}},
         S::Panels, gpu_patches_shape<4, L::Singles>, its_loads, gpu_dots_partition, gpu_patches_cost, gpu_patches_scratch,
         In::SingleEntries, nullptr, SPILLWAY_STAGES(gpu_patches)},
        {"dots_patch_samples", Kind::Dots, {{gpus, float32}},
         S::Panels, gpu_patches_shape<4, L::Samples>, its_loads, gpu_dots_partition, gpu_patches_cost, gpu_patches_scratch,
         In::Never, nullptr, SPILLWAY_STAGES(gpu_patches)},
        {"dots_patch_features", Kind::Dots, {{gpus, float32}},
         S::Panels, gpu_patches_shape<4, L::Features>, its_loads, gpu_dots_partition, gpu_patches_cost, gpu_patches_scratch,
         In::Never, nullptr, SPILLWAY_STAGES(gpu_patches)},
        {"dots_patch_strided_halves", Kind::Dots, {{gpus, halves}},
         S::Panels, gpu_patches_shape<8, L::Singles>, its_loads, gpu_dots_partition, gpu_patches_cost, gpu_patches_scratch,
         In::Never, nullptr, SPILLWAY_STAGES(gpu_patches)},
        {"dots_patch_samples_halves", Kind::Dots, {{gpus, halves}},
         S::Panels, gpu_patches_shape<8, L::Samples>, its_loads, gpu_dots_partition, gpu_patches_cost, gpu_patches_scratch,
         In::Never, nullptr, SPILLWAY_STAGES(gpu_patches)},
        {"dots_patch_features_halves", Kind::Dots, {{gpus, halves}},
         S::Panels, gpu_patches_shape<8, L::Features>, its_loads, gpu_dots_partition, gpu_patches_cost, gpu_patches_scratch,
         In::Never, nullptr, SPILLWAY_STAGES(gpu_patches)},
        // They are read where they lie, by eight threads for each chunk.
        {"dots_strided", Kind::Dots, {{gpus, every_type}, {gpus, float32, {{4, 4}}}, {gpus, {}, tuned}},
         S::Rows, gpu_dots_shape<32, L::Singles>, its_loads, nullptr, gpu_dots_cost, no_pool,
         In::AnyBlock, nullptr, SPILLWAY_STAGES(gpu_dots)},
        {"dots_quads", Kind::Dots, {{gpus, float32, {{1, 1}, {4, 4}}}, {gpus, {}, tuned}},
         S::Rows, gpu_dots_shape<32, L::Samples>, its_loads, nullptr, gpu_dots_cost, no_pool,
         In::Never, nullptr, SPILLWAY_STAGES(gpu_dots)},
        // A thread has a chunk to itself.
        {"dots_single", Kind::Dots, {{gpus, every_type}},
         S::Lanes, gpu_dots_shape<1, L::Singles>, its_loads, nullptr, gpu_dots_cost, no_pool,
         In::AnyBlock, nullptr, SPILLWAY_STAGES(gpu_dots)},

        {"gather", Kind::Gather, {{cpus, every_type}, {gpus, float32}}},
        {"gather_rounded", Kind::GatherRounded, {{cpus, halves}, {gpus, halves}}},
        {"gather_sums", Kind::GatherSums, {{gpus, float32}}},
        {"combine", Kind::Combine, {{cpus, float32}, {gpus, float32}}},
        {"grad_relu", Kind::GradRelu, {{{BackEnd::Baseline}, every_type}, {gpus, every_type}}},
        {"grad_bias", Kind::GradBias, {{{BackEnd::Baseline}, every_type}, {gpus, every_type}}},
    };
    // clang-format on
}

}  // namespace

const char *name_of(Schedule schedule) {
    constexpr std::array names = {"automatic", "rows", "partitions", "panels", "lanes", "blocks", "dense", "warps"};
    return names.at(static_cast<size_t>(schedule));
}

const std::vector<Kernel> &kernel_table() {
    // Never destroyed, since passes may run during exit.
    static const auto *const table = new std::vector<Kernel>(list_kernels());
    return *table;
}

const Kernel &kernel_named(const std::string &name) {
    const auto found = std::find_if(kernel_table().begin(), kernel_table().end(),
                                    [&](const Kernel &kernel) { return kernel.name == name; });
    return found != kernel_table().end() ? *found : throw Error("there is no kernel named " + name);
}

}  // namespace spillway::sparse
