#include <spillway/sparse/frozen.h>

#include "sparse/data/checks.h"
#include "sparse/frozen/bitmap.h"
#include "sparse/frozen/indexed.h"
#include "sparse/frozen/packet_product.h"
#include "sparse/run/operands.h"
#include "sparse/run/passes.h"
#include "sparse/run/prebuilt.h"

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
std::unique_ptr<FrozenProduct> cpu_form_for(const Pattern &pattern, FrozenValues &values, const LayerOptions &options,
                                            BackEnd back_end) {
    // A bitmap stays the smaller up to 94% sparse, but from here it would be much the slower.
    constexpr double least_bitmap_density = 0.17;
    constexpr double least_wide_bitmap_density = 0.03;
    if (pattern.nonzeros() == 0 || has_block_kernel(options.block, values.view().type, back_end)) {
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

class TrainingsForm : public FrozenForm {
public:
    TrainingsForm(const Matrix &weights, const LayerOptions &options, BackEnd back_end)
        : passes(weights, options, back_end) {}

    void forward(LayerCall &call, Schedule forced, const Tensor &x, const Epilogue &epilogue,
                 Tensor &y) const override {
        passes.multiply(call, Pass::Forward, forced, nullptr, x, epilogue, y);
    }

    Plan plan(Schedule forced, int batch, Type type, Layout layout) const override {
        return passes.plan(Pass::Forward, forced, type, batch, layout);
    }

    int64_t bytes() const override {
        return passes.packed_bytes();
    }

    Matrix unpack() const override {
        return passes.unpack();
    }

    void upload(LayerCall &call) const override {
        passes.upload(call);
    }

private:
    Passes passes;
};

std::unique_ptr<const FrozenForm> form_for(const Pattern &pattern, FrozenValues values, LayerOptions options,
                                           BackEnd back_end) {
    const WeightType type = values.view().type;
    if (auto form = PacketProduct::make(pattern, values, options, back_end)) {
        return form;
    }
    if (auto form = options.device == Device::Cpu ? cpu_form_for(pattern, values, options, back_end) : nullptr) {
        // A budget that no batch fits is an error now.
        form->choose(1, options.type, Layout::BatchMajor, 1);
        return form;
    }
    // The first copy is the one that W is unpacked from, so it must round nothing further.
    options.type = type == WeightType::Int8 ? Type::Float32 : static_cast<Type>(type);
    // A kernel of blocks is about as fast at one sample as the compact forms are, so its copy can be the only one.
    options.allow_small_batch_copies &=
        options.device != Device::Cpu || !has_block_kernel(options.block, type, back_end);
    return std::make_unique<TrainingsForm>(matrix_of(pattern, values), options, back_end);
}

}  // namespace

struct FrozenLayer::Contents {
    int inputs;
    int outputs;
    int columns;
    Type type;
    BackEnd back_end;
    std::unique_ptr<const FrozenForm> form;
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
    const BackEnd back_end = open_back_end(options.device);
    contents = std::make_shared<Contents>(Contents{pattern.columns() * options.groups, pattern.rows(),
                                                   pattern.columns(), options.type, back_end,
                                                   form_for(pattern, {pattern, values, format}, options, back_end)});
}

int FrozenLayer::inputs() const {
    return contents->inputs;
}

int FrozenLayer::outputs() const {
    return contents->outputs;
}

void FrozenLayer::forward(const Tensor &x, Tensor &y, const Epilogue &epilogue, const Context &context) const {
    LayerCall call(contents->back_end, context);
    check_forward(call, x, inputs(), y, outputs(), epilogue, contents->type);
    contents->form->forward(call, forced_schedule, x, epilogue, y);
}

void FrozenLayer::wait(const Context &context) const {
    LayerCall(contents->back_end, context).wait();
}

Plan FrozenLayer::plan(int batch, Layout layout) const {
    return plan(batch, layout, contents->type);
}

Plan FrozenLayer::plan(int batch, Layout layout, Type type) const {
    return contents->form->plan(forced_schedule, batch, type, layout);
}

int64_t FrozenLayer::packed_bytes() const {
    return contents->form->bytes();
}

Matrix FrozenLayer::weights() const {
    return contents->form->unpack();
}

void FrozenLayer::upload(const Context &context) const {
    LayerCall call(contents->back_end, context);
    contents->form->upload(call);
}

std::vector<Schedule> FrozenLayer::schedules(Type type) const {
    return contents->form->schedules(type);
}

FrozenLayer FrozenLayer::forced(Schedule schedule) const {
    const auto has_it = [&](Type type) {
        const std::vector<Schedule> available = schedules(type);
        return std::count(available.begin(), available.end(), schedule) != 0;
    };
    if (schedule != Schedule::Automatic && !has_it(Type::Float16) && !has_it(Type::BFloat16)) {
        throw Error(std::string("this frozen layer has no schedule '") + name_of(schedule) + "'");
    }
    FrozenLayer copy = *this;
    copy.forced_schedule = schedule;
    return copy;
}

bool FrozenLayer::dense_is_faster(int batch, Type type) const {
    return contents->form->dense_is_faster(batch, type);
}

void FrozenLayer::dense_rows(int first, Tensor &rows, const Context &context) const {
    LayerCall call(contents->back_end, context);
    check_output(call, "the rows' tensor", rows, rows.batch(), contents->columns, rows.type());
    check_rows(first, rows, outputs());
    contents->form->dense_rows(call, first, rows);
}

void FrozenLayer::mend(const Tensor &x, Tensor &y, const Epilogue &epilogue, const Context &context) const {
    LayerCall call(contents->back_end, context);
    check_forward(call, x, inputs(), y, outputs(), epilogue, contents->type);
    contents->form->mend(call, x, epilogue, y);
}

}  // namespace spillway::sparse
