#include <spillway/sparse/frozen.h>

#include "sparse/data/checks.h"
#include "sparse/frozen/bitmap.h"
#include "sparse/frozen/indexed.h"
#include "sparse/run/operands.h"
#include "sparse/run/passes.h"
#include "sparse/run/prebuilt.h"
#include "sparse/run/threads.h"

namespace spillway::sparse {
namespace {

/** A view, unless the values are on a GPU. */
Tensor values_of(const Matrix &weights) {
    const int count = weights.pattern().nonzeros();
    const Storage &array = storage_of(weights);
    const void *values =
        array.home() != nullptr ? weights.values().data() : static_cast<void *>(array.to_read().buffer.host);
    return Tensor::view(values, Type::Float32, 1, count, count, 1);
}

/** Whether the library carries a kernel for many samples, of this type, that gains from these blocks. */
bool has_block_kernel(Block block, WeightType type, BackEnd back_end) {
    const std::vector<Build> builds = builds_for(back_end);
    return std::any_of(builds.begin(), builds.end(), [&](const Build &build) {
        return build.kernel->kind == Kind::Product && static_cast<WeightType>(build.type) == type &&
               build.block.rows * build.block.columns > 1 && block.rows % build.block.rows == 0 &&
               block.columns % build.block.columns == 0 &&
               build.kernel->shape(processor_of(back_end), build.block).strip > 1;
    });
}

/** Null where W is better packed as in training: for the kernels of blocks, or if it is huge and nearly empty. */
std::unique_ptr<FrozenProduct> product_for(const Pattern &pattern, FrozenValues &values, const LayerOptions &options,
                                           BackEnd back_end) {
    // A bitmap stays the smaller up to 94% sparse, but from here it would be much the slower.
    constexpr double least_bitmap_density = 0.17;
    constexpr double least_wide_bitmap_density = 0.03;
    if (options.device != Device::Cpu || pattern.nonzeros() == 0 ||
        has_block_kernel(options.block, values.view().type, back_end)) {
        return nullptr;
    }
    const bool is_wide = int64_t{pattern.columns()} * options.groups > IndexedProduct::most_columns;
    const double density = pattern.nonzeros() / (static_cast<double>(pattern.rows()) * pattern.columns());
    if (density >= (is_wide ? least_wide_bitmap_density : least_bitmap_density)) {
        return std::make_unique<BitmapProduct>(pattern, std::move(values), options, back_end);
    }
    return is_wide || find_compaction(pattern, options.groups, {})
               ? nullptr
               : std::make_unique<IndexedProduct>(pattern, std::move(values), options, back_end);
}

Matrix matrix_of(const Pattern &pattern, const FrozenValues &values) {
    std::vector<float> wide(pattern.indices().size());
    for (size_t entry = 0, row = 0; entry < wide.size(); entry++) {
        while (static_cast<size_t>(pattern.offsets()[row + 1]) <= entry) {
            row++;
        }
        wide[entry] = values.at(static_cast<int64_t>(entry), static_cast<int>(row), pattern.indices()[entry]);
    }
    return {pattern, std::move(wide)};
}

}  // namespace

/** It has `product` or else `passes`. */
struct FrozenLayer::Contents {
    Contents(const Pattern &pattern, const Tensor &given, LayerOptions options, WeightFormat format)
        : inputs(pattern.columns() * options.groups), outputs(pattern.rows()), columns(pattern.columns()),
          type(options.type), back_end(open_back_end(options.device)) {
        FrozenValues values(pattern, given, format);
        product = product_for(pattern, values, options, back_end);
        if (product) {
            // A budget that no batch fits is an error now.
            product->choose(1, type, Layout::BatchMajor, 1);
            return;
        }
        // The first copy is the one that W is unpacked from, so it must round nothing further.
        options.type = format.type == WeightType::Int8 ? Type::Float32 : static_cast<Type>(format.type);
        // A kernel of blocks is about as fast at one sample as the compact forms are, so its copy can be the only one.
        options.allow_small_batch_copies &= !has_block_kernel(options.block, format.type, back_end);
        passes.emplace(matrix_of(pattern, values), options, back_end);
    }

    const BitmapProduct *bitmap() const {
        return dynamic_cast<const BitmapProduct *>(product.get());
    }

    int inputs;
    int outputs;
    int columns;
    Type type;
    BackEnd back_end;
    std::unique_ptr<const FrozenProduct> product;
    std::optional<Passes> passes;
};

FrozenLayer::FrozenLayer(const Matrix &weights, const LayerOptions &options)
    : FrozenLayer(weights, options, {static_cast<WeightType>(options.type)}) {}

FrozenLayer::FrozenLayer(const Matrix &weights, const LayerOptions &options, WeightFormat format)
    : FrozenLayer(weights.pattern(), values_of(weights), options, format) {}

FrozenLayer::FrozenLayer(const Pattern &pattern, const Tensor &values, const LayerOptions &options,
                         WeightFormat format) {
    check_options(pattern, options);
    check_format(format);
    if (values.batch() != 1 || values.features() != pattern.nonzeros()) {
        throw Error("the values are " + shape_text(values.batch(), values.features()) + ", but must be " +
                    shape_text(1, pattern.nonzeros()));
    }
    contents = std::make_shared<Contents>(pattern, values, options, format);
}

int FrozenLayer::inputs() const {
    return contents->inputs;
}

int FrozenLayer::outputs() const {
    return contents->outputs;
}

void FrozenLayer::forward(const Tensor &x, Tensor &y, const Epilogue &epilogue, const Context &context) const {
    Call call(contents->back_end, context);
    check_forward(call, x, inputs(), y, outputs(), epilogue, contents->type);
    if (contents->product) {
        contents->product->forward(call, x, epilogue, y);
    } else {
        contents->passes->multiply(call, Pass::Forward, Schedule::Automatic, nullptr, x, epilogue, y);
    }
}

void FrozenLayer::wait(const Context &context) const {
    Call(contents->back_end, context).wait();
}

Plan FrozenLayer::plan(int batch, Layout layout) const {
    if (!contents->product) {
        return contents->passes->plan(Pass::Forward, Schedule::Automatic, contents->type, batch, layout);
    }
    const FrozenPlan chosen = contents->product->choose(batch, contents->type, layout, default_threads());
    return {Pass::Forward, chosen.schedule, packed_bytes(),
            chosen.scratch.slot_bytes * chosen.scratch.slots + chosen.scratch.other_bytes};
}

int64_t FrozenLayer::packed_bytes() const {
    return contents->product ? contents->product->bytes() : contents->passes->packed_bytes();
}

Matrix FrozenLayer::weights() const {
    return contents->product ? contents->product->unpack() : contents->passes->unpack();
}

bool FrozenLayer::dense_is_faster(int batch, Type type) const {
    return contents->bitmap() != nullptr && contents->bitmap()->dense_is_faster(batch, type);
}

void FrozenLayer::dense_rows(int first, Tensor &rows, const Context &context) const {
    Call call(contents->back_end, context);
    const int columns = contents->columns;
    check_output(call, "the rows' tensor", rows, rows.batch(), columns, rows.type());
    if (first < 0 || rows.batch() > outputs() - first) {
        throw Error("W has " + std::to_string(outputs()) + " rows, and so not " + std::to_string(rows.batch()) +
                    " from row " + std::to_string(first));
    }
    if (contents->bitmap() != nullptr) {
        contents->bitmap()->dense_rows(call, first, rows);
        return;
    }
    const Matrix w = weights();
    const Pattern pattern = w.pattern();
    const int32_t *offsets = pattern.offsets().data() + first;
    const float *values = w.values().data();
    std::vector<float> dense(static_cast<size_t>(rows.batch()) * static_cast<size_t>(columns));
    for (int64_t row = 0; row < rows.batch(); row++) {
        for (int32_t entry = offsets[row]; entry < offsets[row + 1]; entry++) {
            dense[static_cast<size_t>(row * columns + pattern.indices()[static_cast<size_t>(entry)])] = values[entry];
        }
    }
    rows.assign(dense);
}

}  // namespace spillway::sparse
