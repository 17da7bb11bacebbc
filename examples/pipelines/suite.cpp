#include "pipelines/suite.h"

#include <spillway/sparse/formats.h>

#include "pipelines/buffers.h"
#include "pipelines/large_tiles.h"
#include "pipelines/ragged_pipelines.h"
#include "pipelines/sparse_pipelines.h"
#include "workloads/patterns.h"

namespace spillway::workloads {
namespace {

using namespace Halide;

const std::vector<int> full_hd = {1920, 1080};

/** Floats in [0, 1). */
Func unit_floats(const Func &integers) {
    Func scaled("scaled");
    scaled(_) = integers(_) / 256.0F;
    return scaled;
}

Workload image_workload(Type type, const std::vector<int> &sizes,
                        const std::function<Func(const Func &, const PipelineSchedule &)> &build) {
    const ImageParam input = random_input(type, sizes);
    return {sizes,
            [=](const PipelineSchedule &schedule) { return build(BoundaryConditions::repeat_edge(input), schedule); }};
}

constexpr int inputs = 512;
constexpr int outputs = 2048;
constexpr int batch = 2048;

Workload pass_workload(sparse::Pass pass) {
    constexpr int samples = 256;
    const sparse::Matrix w = random_matrix(uneven_pattern(outputs, inputs, 0.1, 1, {}, 0.5), 1);
    const ImageParam x = random_input(Float(32), {samples, inputs});
    const ImageParam dy = random_input(Float(32), {samples, outputs});
    const std::vector<int> sizes = pass == sparse::Pass::GradW
                                       ? std::vector{w.pattern().nonzeros()}
                                       : std::vector{samples, pass == sparse::Pass::Forward ? outputs : inputs};
    return {sizes, [=](const PipelineSchedule &schedule) { return sparse_pass(pass, w, x, dy, samples, schedule); }};
}

Workload two_layers_workload() {
    const sparse::Matrix first = random_matrix(uneven_pattern(outputs, inputs, 0.1, 1, {}, 0.5), 1);
    const sparse::Matrix second = random_matrix(uneven_pattern(inputs, outputs, 0.1, 2, {}, 0.5), 2);
    const ImageParam x = random_input(Float(32), {batch, inputs});
    return {{batch, inputs}, [=](const PipelineSchedule &schedule) { return two_layers(first, second, x, schedule); }};
}

/** Heavy-tailed, with a mean of a tenth of the bound. */
sparse::Compressed segments_of(int count, int bound) {
    return to_csr(random_matrix(uneven_pattern(count, bound, 0.1, 1), 1));
}

SegmentOffsets segments_at(const std::vector<int32_t> &offsets, int bound) {
    std::vector<int32_t> owners;
    for (size_t next = 1; next < offsets.size(); next++) {
        owners.resize(static_cast<size_t>(offsets[next]), static_cast<int32_t>(next - 1));
    }
    return {input_of(offsets), bound, input_of(owners)};
}

Workload warping_workload() {
    constexpr int pairs = 4224;
    constexpr int length = 384;
    const ImageParam first = random_input(Float(32), {pairs, length});
    const ImageParam second = random_input(Float(32), {pairs + 32, length});
    for (ImageParam series : {first, second}) {
        series.dim(1).set_estimate(0, length);
    }
    return {{pairs},
            [=](const PipelineSchedule &schedule) { return time_warping(first, second, length, schedule); },
            false,
            "narrow blocks"};
}

Workload sequences_workload() {
    constexpr int features = 64;
    constexpr int queries = 32;
    constexpr int sequences = 64;
    constexpr int bound = 8192;
    const std::vector<int32_t> offsets = segments_of(sequences, bound).offsets;
    const SegmentOffsets segments = segments_at(offsets, bound);
    const ImageParam query = random_input(Float(32), {features, queries, sequences});
    const ImageParam key = random_input(Float(32), {features, offsets.back()});
    const ImageParam value = random_input(Float(32), {features, offsets.back() + 1});
    return {{features, queries, sequences},
            [=](const PipelineSchedule &schedule) {
                return attention_over_sequences(segments, query, key, value, features, schedule);
            },
            true};
}

Workload top_k_workload() {
    constexpr int features = 64;
    constexpr int count = 8;
    constexpr int searches = 2048;
    constexpr int items = 16384;
    constexpr int levels = 16;  // which keeps a key within an int
    const sparse::Compressed lists = segments_of(searches, items);
    const SegmentOffsets segments = segments_at(lists.offsets, items);
    const ImageParam candidates = input_of(lists.indices);
    const ImageParam query = random_input(UInt(8), {features, searches}, levels);
    const ImageParam item = random_input(UInt(8), {features, items}, levels);
    return {{count, searches},
            [=](const PipelineSchedule &schedule) {
                return top_of_segments(segments, candidates, query, item, features, count, schedule);
            },
            true};
}

const std::vector<std::pair<std::string, std::function<Workload()>>> &makers() {
    using Input = const Func &;
    using How = const PipelineSchedule &;
    static const std::vector<std::pair<std::string, std::function<Workload()>>> all = {
        {"chain", [] { return chain_workload(full_hd[0], full_hd[1], 12); }},
        {"blur",
         [] { return image_workload(UInt(32), full_hd, [](Input in, How how) { return box_blur(in, 64, how); }); }},
        {"median", [] { return median_workload(full_hd[0], full_hd[1]); }},
        {"attention", [] { return attention_workload(8192); }},
        {"denoise",
         [] {
             return image_workload(Float(32), full_hd,
                                   [](Input in, How how) { return non_local_means(unit_floats(in), 2, how); });
         }},
        {"fft", [] { return fft_workload(1024); }},
        {"scan", [] { return scan_workload(8448); }},
        {"warping", warping_workload},
        {"forward", [] { return pass_workload(sparse::Pass::Forward); }},
        {"grad_a", [] { return pass_workload(sparse::Pass::GradA); }},
        {"grad_w", [] { return pass_workload(sparse::Pass::GradW); }},
        {"two_layers", two_layers_workload},
        {"sequences", sequences_workload},
        {"top_k", top_k_workload},
        {"graph", [] { return graph_workload(uneven_pattern(2048, 2048, 0.1, 1)); }}};
    return all;
}

}  // namespace

Region region_of(const Workload &workload) {
    Region whole;
    for (const int size : workload.sizes) {
        whole.emplace_back(0, size);
    }
    return whole;
}

const std::vector<std::string> &workload_names() {
    static const std::vector<std::string> names = [] {
        std::vector<std::string> found;
        for (const auto &maker : makers()) {
            found.push_back(maker.first);
        }
        return found;
    }();
    return names;
}

Workload make_workload(const std::string &name) {
    for (const auto &maker : makers()) {
        if (maker.first == name) {
            return maker.second();
        }
    }
    throw std::invalid_argument("there is no pipeline named " + name);
}

Workload chain_workload(int width, int height, int stages, int tile) {
    return image_workload(UInt(32), {width, height}, [=](const Func &input, const PipelineSchedule &schedule) {
        return stencil_chain(input, stages, 2, schedule, tile);
    });
}

Workload attention_workload(int keys) {
    constexpr int features = 64;
    constexpr int queries = 512;
    const ImageParam query = random_input(Float(32), {features, queries});
    const ImageParam key = random_input(Float(32), {features, keys});
    const ImageParam value = random_input(Float(32), {features, keys + 1});
    return {{features, queries}, [=](const PipelineSchedule &schedule) {
                return attention(unit_floats(query), unit_floats(key), value, features, keys, schedule);
            }};
}

Workload fft_workload(int signals) {
    const ImageParam input = random_input(Float(32), {8192, 2, signals});
    std::vector<int> sizes(fft_radices.begin(), fft_radices.end());
    sizes.insert(sizes.end(), {2, signals});
    return {sizes, [=](const PipelineSchedule &schedule) { return fft(input, schedule); }, false, "two kernels"};
}

Workload scan_workload(int width) {
    constexpr int height = 1600;
    const ImageParam input = random_input(Float(32), {width, height});
    return {{width, height},
            [=](const PipelineSchedule &schedule) { return scan_of_strips(input, height, schedule); },
            false,
            "in the output"};
}

Workload median_workload(int width, int height) {
    return image_workload(UInt(8), {width, height}, median);
}

Workload graph_workload(const sparse::Pattern &edges) {
    constexpr int features = 64;
    constexpr int heads = 4;
    if (edges.nonzeros() == 0) {
        throw std::invalid_argument("the graph has no edges");
    }
    const sparse::Compressed lists = to_csr(random_matrix(edges, 1));
    const SegmentOffsets segments = segments_at(lists.offsets, edges.columns());
    const ImageParam neighbours = input_of(lists.indices);
    const ImageParam query = random_input(Float(32), {features, heads, edges.rows()});
    const ImageParam key = random_input(Float(32), {features, heads, edges.columns() + 1});
    const ImageParam value = random_input(Float(32), {features, heads, edges.columns() + 2});
    return {{features, heads, edges.rows()},
            [=](const PipelineSchedule &schedule) {
                return attention_over_edges(segments, neighbours, query, key, value, features, heads, schedule);
            },
            true};
}

std::vector<ScheduleVariant> variants_of(const Workload &workload, bool on_gpu, const Device &device) {
    const auto build = [&](const PipelineSchedule &schedule) {
        return [workload, schedule] { return workload.build(schedule); };
    };
    const auto fused = [&](Halide::MemoryType memory) {
        return build({on_gpu ? PipelineSchedule::Fused : PipelineSchedule::FusedOnCpu, memory});
    };
    std::vector<ScheduleVariant> variants = {
        {"compute_root", build({on_gpu ? PipelineSchedule::Root : PipelineSchedule::RootOnCpu}), std::nullopt},
        {"Heap", fused(Halide::MemoryType::Heap), std::nullopt},
        {"pool", fused(MemoryType::Global)}};
    if (workload.is_ragged) {
        const Halide::MemoryType heap = Halide::MemoryType::Heap;
        variants.insert(
            variants.end(),
            {{"compute_root, by hand",
              build({on_gpu ? PipelineSchedule::Root : PipelineSchedule::RootOnCpu, heap, true}), std::nullopt},
             {"Heap, by hand", build({on_gpu ? PipelineSchedule::Fused : PipelineSchedule::FusedOnCpu, heap, true}),
              std::nullopt},
             {"packed", build({on_gpu ? PipelineSchedule::Root : PipelineSchedule::RootOnCpu, heap, false, true}),
              std::nullopt}});
    }
    if (!on_gpu) {
        variants.push_back({"no store_in", fused(Halide::MemoryType::Auto), std::nullopt});
        return variants;
    }
    if (!workload.rival.empty()) {
        variants.push_back({workload.rival, build({PipelineSchedule::Rival}), std::nullopt});
    }
    // A CPU's OpenCL device has far more shared memory than a GPU has.
    Options as_on_a_gpu;
    as_on_a_gpu.shared_limit = 48 << 10;
    variants.insert(variants.end(), {{"pool, contiguous", fused(MemoryType::GlobalContiguous)},
                                     {"pool, interleaved", fused(MemoryType::GlobalInterleaved)},
                                     {shared_variant, fused(Halide::MemoryType::GPUShared), as_on_a_gpu},
                                     {"automatic spill", fused(Halide::MemoryType::Auto), as_on_a_gpu}});
    variants.push_back({"pool, tuned", fused(MemoryType::Global), Options(), true});
    variants.push_back({"no store_in, tuned", fused(Halide::MemoryType::Auto),
                        device.threads_per_unit == 0 ? as_on_a_gpu : Options(), true});
    for (const int per_unit : {1, 4, 16}) {
        Options options;
        options.max_slots = per_unit * device.compute_units;
        variants.push_back(
            {"pool, " + std::to_string(options.max_slots) + " slots", fused(MemoryType::Global), options});
    }
    return variants;
}

}  // namespace spillway::workloads
