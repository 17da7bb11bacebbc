// The passes' kernels for a GPU: their shapes, the operands that they take, and their records.

#include "sparse/pack/gpu_shape.h"
#include "sparse/plan/gpu_costs.h"
#include "sparse/plan/scratch.h"
#include "sparse/plan/table.h"

namespace spillway::sparse {

namespace stages {
ProductStages gpu_product;
DotsStages gpu_dots, gpu_patches;
}  // namespace stages

namespace {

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

bool its_loads(const KernelShape &shape, const PlanRequest &request) {
    return shape.loads == Loads::Singles || shape.loads == request.loads;
}

}  // namespace

std::vector<KernelRecord> gpu_kernels() {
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
    };
    // clang-format on
}

}  // namespace spillway::sparse
