#include <spillway/sparse/funcs.h>

#include <optional>

#include "dots.h"
#include "product.h"
#include "sparse/checks.h"
#include "sparse/packed.h"

namespace spillway::sparse {
namespace {

using namespace stages;
using Halide::ImageParam;

template<typename T>
Halide::Buffer<T> copy_of(const std::vector<T> &values, const std::vector<int> &extents) {
    Halide::Buffer<T> buffer(extents);
    buffer.fill(0);
    std::copy(values.begin(), values.end(), buffer.data());
    return buffer;
}

/** Halide takes no empty input. */
template<typename T>
Halide::Buffer<T> copy_of(const std::vector<T> &values) {
    return copy_of(values, {std::max(static_cast<int>(values.size()), 1)});
}

ImageParam image_from_zero(Halide::Type type, int dimensions) {
    ImageParam image(type, dimensions);
    for (int d = 0; d < dimensions; d++) {
        image.dim(d).set_min(0);
    }
    return image;
}

struct ProductData {
    Tiling tiling;
    KernelShape shape;
    ImageParam segments = image_from_zero(Halide::Int(32), 3);
    ImageParam columns = image_from_zero(Halide::Int(32), 1);
    ImageParam values = image_from_zero(Halide::Float(32), 1);
    std::vector<int32_t> entries{};

    void pack(const Pattern &pattern, bool for_gpu) {
        const int partition = for_gpu ? INT32_MAX : product_partition(take_census(pattern, tiling), shape);
        Segments packed = pack_segments(cut_into_tiles(pattern, tiling), {shape, partition, for_gpu});
        segments.set(copy_of(packed.fields, {segment::fields(shape), packed.per_band, packed.bands}));
        columns.set(copy_of(packed.columns));
        entries = std::move(packed.entries);
    }

    void refresh(const std::vector<float> &weights) {
        std::vector<float> packed(entries.size());
        std::transform(entries.begin(), entries.end(), packed.begin(),
                       [&](int32_t entry) { return entry < 0 ? 0 : weights[static_cast<size_t>(entry)]; });
        values.set(copy_of(packed));
    }
};

struct DotsData {
    Tiling tiling;
    Tuning tuning;
    ImageParam chunks = image_from_zero(Halide::Int(32), 2);
    ImageParam places = image_from_zero(Halide::Int(32), 1);
    ImageParam origins = image_from_zero(Halide::Int(32), 2);
    Halide::Param<int> task_chunks{}, task_rows{}, task_columns{};

    void pack(const Pattern &pattern, bool for_gpu) {

        if (!for_gpu) {
            tuning.partition_columns = dots_partition(tuning.shape);
        }
        Chunks packed =
            pack_chunks(cut_into_tiles(pattern, tiling), {tuning.shape, tuning.partition_columns}, pattern.nonzeros());
        packed.count = std::max(packed.count, 1);
        packed.fields.resize(static_cast<size_t>(packed.count) * static_cast<size_t>(packed.fields_per_chunk));
        const int count = for_gpu ? 1 : std::min(thread_count(), packed.count);
        const sparse::ChunkTasks &tasks = packed.tasks;
        if (!for_gpu) {
            share_chunks(packed, count);
        }
        const int each = for_gpu ? packed.count : tasks.chunks;
        chunks.set(copy_of(packed.fields, {packed.fields_per_chunk,
                                           static_cast<int>(packed.fields.size()) / packed.fields_per_chunk}));
        places.set(copy_of(packed.places));
        origins.set(copy_of(tasks.origins, {2, count}));
        task_chunks.set(each);
        task_rows.set(tasks.rows);
        task_columns.set(tasks.columns);
    }
};

}  // namespace

struct LayerFuncs::Contents {
    Tiling tiling(bool transposed, Variant variant) const {
        const Pattern &pattern = weights.pattern();
        Block block = options.block;
        if (options.groups > 1 &&
            (pattern.rows() / options.groups % block.rows != 0 || pattern.columns() % block.columns != 0)) {
            block = {};
        }
        return {options.groups, transposed, tile_of(transposed ? Block{block.columns, block.rows} : block, variant),
                false};
    }

    Operand operand(const char *name, const Func &values, const Expr &batch, int features) const {
        if (!values.defined() || values.dimensions() != 2 || values.outputs() != 1) {
            throw Error(name + std::string(" must be a Func of (sample, feature) with one value"));
        }
        if (!batch.defined() || batch.type() != Halide::Int(32)) {
            throw Error("the batch must be an int32 Expr");
        }
        const Var sample;
        const Var feature;
        Func as_float(name + std::string("_values"));
        as_float(sample, feature) = Halide::cast<float>(values(sample, feature));
        return {as_float, batch, features, strides_of(options.layout)};
    }

    Func product(std::optional<ProductData> &data, bool transposed, const Operand &x, const Finish &finish) {
        // A GPU's threads can't coalesce their loads of a batch-major operand without a panel.
        const Variant variant = !processor.is_gpu                      ? Variant::Wide
                                : options.layout == Layout::BatchMajor ? Variant::Staged
                                                                       : Variant::Narrow;
        if (!data) {
            const Tiling chosen = tiling(transposed, variant);
            data = ProductData{chosen, product_shape(processor, variant, chosen.tile)};
            data->segments.dim(1).set_stride(segment::fields(data->shape));
            data->pack(weights.pattern(), processor.is_gpu);
            data->refresh(weights.values());
        }
        const PackedMatrix w{data->segments,
                             data->columns,
                             data->values,
                             data->segments.dim(1).extent(),
                             data->segments.dim(2).extent(),
                             data->columns.dim(0).extent() / data->shape.ways};
        const Expr strips = (x.batch - 1) / data->shape.strip + 1;
        const Expr tasks_per_strip = (2 * thread_count() - 1) / strips + 1;
        const Expr task_bands = max((data->segments.dim(2).extent() - 1) / tasks_per_strip + 1, 1);
        const Product stages = processor.is_gpu ? gpu_product(w, x, x.strides, variant, data->shape)
                                                : cpu_product(w, x, x.strides, processor, data->shape, task_bands);
        const Var sample("sample");
        const Var feature("feature");
        Func result(transposed ? "grad_a" : "forward");
        result(sample, feature) =
            finish ? finish(stages.at(sample, feature), sample, feature) : stages.at(sample, feature);
        result.bound(sample, 0, x.batch).bound(feature, 0, transposed ? inputs() : outputs());
        stages.schedule(result);
        if (options.layout == Layout::BatchMajor) {
            result.reorder_storage(feature, sample);
            result.output_buffer().dim(0).set_stride(Expr()).dim(1).set_stride(1);
        }
        return with_scratch(result, {x.values.function()});
    }

    /** Moves the pass's own stages, which are those not among its `operands`, out of the pool if the options say so. */
    Func with_scratch(Func result, const std::vector<Halide::Internal::Function> &operands) const {
        const auto theirs = Halide::Internal::build_environment(operands);
        for (auto &[name, stage] : Halide::Internal::build_environment({result.function()})) {
            if (theirs.count(name) == 0 && stage.schedule().memory_type() == MemoryType::Global) {
                Func(stage).store_in(options.scratch);
            }
        }
        return result.compute_root();
    }

    int inputs() const {
        return weights.pattern().columns() * options.groups;
    }

    int outputs() const {
        return weights.pattern().rows();
    }

    Matrix weights;
    Processor processor;
    FuncsOptions options;
    std::optional<ProductData> forward{}, grad_a{};
    std::optional<DotsData> grad_w{};
};

LayerFuncs::LayerFuncs(const Matrix &weights, const Halide::Target &target, const FuncsOptions &options)
    : contents(std::make_unique<Contents>(Contents{weights, stages::processor_of(target), options})) {
    LayerOptions checked;
    checked.block = options.block;
    checked.groups = options.groups;
    check_options(weights.pattern(), checked);
    if (contents->inputs() == 0 || contents->outputs() == 0) {
        throw Error("a layer in a pipeline needs at least one input and one output");
    }
}

LayerFuncs::LayerFuncs(LayerFuncs &&other) noexcept = default;
LayerFuncs &LayerFuncs::operator=(LayerFuncs &&other) noexcept = default;
LayerFuncs::~LayerFuncs() = default;

Func LayerFuncs::forward(const Func &x, const Expr &batch, const Finish &finish) {
    return contents->product(contents->forward, false, contents->operand("X", x, batch, contents->inputs()), finish);
}

Func LayerFuncs::grad_a(const Func &dy, const Expr &batch, const Finish &finish) {
    return contents->product(contents->grad_a, true, contents->operand("dY", dy, batch, contents->outputs()), finish);
}

Func LayerFuncs::grad_w(const Func &x, const Func &dy, const Expr &batch) {
    const Operand inputs = contents->operand("X", x, batch, contents->inputs());
    const Operand gradients = contents->operand("dY", dy, batch, contents->outputs());
    const Processor &processor = contents->processor;
    const Variant variant = !processor.is_gpu                                ? Variant::Wide
                            : contents->options.layout == Layout::BatchMajor ? Variant::Lanes
                                                                             : Variant::Narrow;
    std::optional<DotsData> &data = contents->grad_w;
    if (!data) {
        Tiling tiling = contents->tiling(false, Variant::Wide);
        const KernelShape shape = dots_shape(processor, variant, tiling.tile);
        tiling.tile = shape.tile;
        data = DotsData{tiling, {shape, variant}};
        data->chunks.dim(1).set_stride(chunk::fields(shape));
        data->pack(contents->weights.pattern(), processor.is_gpu);
    }
    const KernelShape &shape = data->tuning.shape;
    const PackedChunks w{data->chunks, data->chunks.dim(1).extent(), 0, 0};
    Func dots("dots");
    if (processor.is_gpu) {
        define_gpu_dots(dots, w, inputs, gradients, variant, shape);
    } else {

        define_cpu_dots(dots, w, {data->origins, data->task_chunks, data->task_rows, data->task_columns}, inputs,
                        gradients, processor.lanes, variant, shape);
    }
    dots.compute_root();

    const Var entry("entry");
    const int per_chunk = shape.ways * shape.tile.rows;
    const Expr place = data->places(entry);
    const Expr chunk = place / per_chunk;
    const Expr last_task = processor.is_gpu ? 0 : data->origins.dim(1).extent() - 1;
    Func result("grad_w");
    result(entry) = dots(place % per_chunk, unsafe_promise_clamped(chunk % data->task_chunks, 0, data->task_chunks - 1),
                         clamp(chunk / data->task_chunks, 0, last_task));
    if (processor.is_gpu) {
        result.gpu_tile(entry, Var(), Var(), 128, TailStrategy::GuardWithIf);
    }
    return contents->with_scratch(result, {inputs.values.function(), gradients.values.function()});
}

void LayerFuncs::set_weights(const Matrix &weights) {
    const Pattern &before = contents->weights.pattern();
    const Pattern &pattern = weights.pattern();
    check_same_shape(before, pattern);
    const bool is_new = pattern != before;
    for (std::optional<ProductData> *data : {&contents->forward, &contents->grad_a}) {
        if (*data) {
            if (is_new) {
                (*data)->pack(pattern, contents->processor.is_gpu);
            }
            (*data)->refresh(weights.values());
        }
    }
    if (contents->grad_w && is_new) {
        contents->grad_w->pack(pattern, contents->processor.is_gpu);
    }
    contents->weights = weights;
}

}  // namespace spillway::sparse
