// The passes' kernels for a CPU: their shapes, the operands that they take, and their records.

#include "sparse/frozen/layout.h"
#include "sparse/plan/costs.h"
#include "sparse/plan/scratch.h"
#include "sparse/plan/table.h"
#include "sparse/windows/layout.h"

namespace spillway::sparse {

namespace stages {
ProductStages cpu_product, direct_cpu_product;
DotsStages cpu_dots;
}  // namespace stages

namespace {

/** A band's sums, for a strip of 64, take 64 KB: an eighth of the smallest second cache. */
KernelShape cpu_product_shape(Block tile, int strip, int ways) {
    KernelShape shape{tile, strip, ways, slab_band_rows % tile.rows == 0 ? slab_band_rows : 64 * tile.rows};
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

/** The strips differ, but not the packing, so that one copy serves them all. */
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

/** One row at a time, so its entries must take turns among a few sums where a strip has few vectors. */
template<int vectors>
KernelShape bitmap_product(const Processor &processor, Block /*block*/) {
    return {{}, vectors * processor.lanes, 8 / vectors, frozen::bitmap_band_rows};
}

bool any_operands(const KernelShape & /*shape*/, const PlanRequest & /*request*/) {
    return true;
}

bool a_strip_in_place(const KernelShape &shape, const PlanRequest &request) {
    return request.rows_in_place && request.batch >= shape.strip;
}

bool both_strips_in_place(const KernelShape &shape, const PlanRequest &request) {
    return a_strip_in_place(shape, request) && request.layout == Layout::FeatureMajor;
}

/** At more it would lose, and pricing it takes a walk of the pattern. */
bool a_few_samples(const KernelShape & /*shape*/, const PlanRequest &request) {
    return request.batch <= 16 || request.forced == Schedule::Lanes;
}

/** Dots can't overlap their last strip with the one before: a zero would turn dY's Inf into NaN. */
bool whole_strips_in_place(const KernelShape &shape, const PlanRequest &request) {
    return request.rows_in_place && request.batch % shape.strip == 0;
}

bool both_in_whole_strips(const KernelShape &shape, const PlanRequest &request) {
    return whole_strips_in_place(shape, request) && request.layout == Layout::FeatureMajor;
}

}  // namespace

std::vector<KernelRecord> cpu_kernels() {
    const std::vector cpus = {BackEnd::Baseline, BackEnd::Avx2, BackEnd::Avx512};
    const std::vector vector_cpus = {BackEnd::Avx2, BackEnd::Avx512};
    const std::vector every_type = {Type::Float32, Type::Float16, Type::BFloat16};
    const std::vector float32 = {Type::Float32};
    const std::vector halves = {Type::Float16, Type::BFloat16};
    const std::vector<Block> tuned;
    using S = Schedule;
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
         In::Never, nullptr, nullptr, false},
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

        // A frozen layer's, by the vectors in a strip. src/sparse/frozen packs W for them, and chooses among them.
        {"bitmap_8", Kind::Bitmap, {{{BackEnd::Avx2}, every_type}}, S::Partitions, bitmap_product<8>},
        {"bitmap_4", Kind::Bitmap, {{cpus, every_type}}, S::Partitions, bitmap_product<4>},
        {"bitmap_2", Kind::Bitmap, {{vector_cpus, every_type}}, S::Partitions, bitmap_product<2>},
        {"widening_4", Kind::Widening, {{cpus, every_type}},
         S::Partitions, slab_product<4>, nullptr, product_partition, cpu_product_cost, cpu_product_scratch,
         In::Never, SPILLWAY_STAGES(cpu_product)},
        {"widening_2", Kind::Widening, {{vector_cpus, every_type}},
         S::Partitions, slab_product<2>, nullptr, product_partition, cpu_product_cost, cpu_product_scratch,
         In::Never, SPILLWAY_STAGES(cpu_product)},
        {"widening_1", Kind::Widening, {{vector_cpus, every_type}},
         S::Partitions, slab_product<1>, nullptr, product_partition, cpu_product_cost, cpu_product_scratch,
         In::Never, SPILLWAY_STAGES(cpu_product)},
    };
    // clang-format on
}

}  // namespace spillway::sparse
