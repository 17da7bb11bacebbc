// The small kernels around the passes, which let a whole step of training stay on its device.
//
// Halide takes inputs never to change, and on CUDA loads them through a cache that stores don't reach. So a
// kernel that can work in place is told which inputs are its output, and reads those through the output.

#include "layer_generator.h"

namespace spillway::sparse::stages {
namespace {

using Halide::Stage;

/** Spreads `inner`, and `outer` around it, over a GPU's threads or a CPU's vectors. */
void spread(Stage stage, const Var &inner, const Var &outer, const Processor &processor) {
    const Var block("block");
    const Var thread("thread");
    stage.reorder(inner, outer);
    if (processor.is_gpu) {
        // One axis, since CUDA's others end at 65535 blocks.
        stage.fuse(inner, outer, block).gpu_tile(block, block, thread, 128, TailStrategy::GuardWithIf);
    } else {
        stage.vectorize(inner, processor.lanes, TailStrategy::GuardWithIf);
    }
}

/** Follows whichever dimension is adjacent in all of `strides`. */
void spread(const Stage &stage, const Var &sample, const Var &feature, const std::vector<Strides> &strides,
            const Processor &processor) {
    Expr features_adjacent = strides.front().features_adjacent;
    Expr samples_adjacent = strides.front().samples_adjacent;
    for (size_t i = 1; i < strides.size(); i++) {
        features_adjacent = features_adjacent && strides[i].features_adjacent;
        samples_adjacent = samples_adjacent && strides[i].samples_adjacent;
    }
    schedule_where(stage, features_adjacent, [&](const Stage &where) { spread(where, feature, sample, processor); });
    if (!processor.is_gpu) {
        schedule_where(stage, samples_adjacent, [&](const Stage &where) { spread(where, sample, feature, processor); });
    }
    spread(stage, sample, feature, processor);
}

/** Reorders values: into a packed copy of W, or from a CPU's dots into dW. With padding, a source of -1 gives zero. */
class GatherGenerator : public LayerGenerator<GatherGenerator> {
public:
    Input<Buffer<int32_t, 1>> sources{"sources"};
    Input<Buffer<float, 1>> values{"values"};
    Input<bool> has_padding{"has_padding"};
    Input<bool> add{"add"};
    Output<Buffer<void, 1>> gathered{"gathered"};

    sparse::Type output_type() const {
        return record().kind == Kind::GatherRounded ? sparse::Type::Float32 : storage.value();
    }

    void configure() {
        gathered.set_type(stored_type(output_type()));
    }

    void generate() {
        const Var position("position");
        const auto value_at = [&](const Expr &its_position) -> Expr {
            const Expr source = sources(its_position);
            return values(unsafe_promise_clamped(select(has_padding, max(source, 0), source), 0, values.dim(0).max()));
        };
        const Expr value = select(has_padding && sources(position) < 0, 0.0F, value_at(position));
        gathered(position) = Halide::undef(stored_type(output_type()));
        const Expr rounded =
            narrowed(select(add, widen(gathered(position), output_type(), get_target()) + value, value));
        gathered(position) = output_type() == storage ? rounded : widened(rounded);

        start_at_zero({sources, values, gathered});
        Stage stage = gathered.update();
        if (processor().is_gpu) {
            stage.gpu_tile(position, Var("block"), Var("thread"), 128, TailStrategy::GuardWithIf);
        } else {
            const Var task("task");
            stage.split(position, task, position, 1 << 12, TailStrategy::GuardWithIf).parallel(task);
            // Halide's gather picks a vector of indices apart, which only a conversion repays.
            storage == sparse::Type::Float32 ? stage.unroll(position, 8) : stage.vectorize(position, processor().lanes);
            stage.specialize(has_padding && !add);
            stage.specialize(!has_padding && !add);
            stage.specialize(!has_padding && add);
        }
    }
};

/** Adds up the parts of a GPU's dots, into dW. */
class GatherSumsGenerator : public LayerGenerator<GatherSumsGenerator> {
public:
    Input<Buffer<int32_t, 1>> places{"places"};
    Input<Buffer<float, 2>> dots{"dots"};  // (place, part)
    Input<bool> add{"add"};
    Output<Buffer<float, 1>> gathered{"gathered"};

    void generate() {
        const Var entry("entry");
        const RDom part(0, dots.dim(1).extent(), "part");
        const Expr total = sum(dots(unsafe_promise_clamped(places(entry), 0, dots.dim(0).max()), part));
        gathered(entry) = Halide::undef<float>();
        gathered(entry) = select(add, gathered(entry) + total, total);

        start_at_zero({places, dots, gathered});
        gathered.update().gpu_tile(entry, Var("block"), Var("thread"), 128, TailStrategy::GuardWithIf);
    }
};

/** target = keep * target + scale * source */
class CombineGenerator : public LayerGenerator<CombineGenerator> {
public:
    Input<float> keep{"keep"};
    Input<Buffer<float, 2>> source{"source"};
    Input<float> scale{"scale"};
    Input<bool> source_is_target{"source_is_target"};
    Output<Buffer<float, 2>> combined{"combined"};

    void generate() {
        const Var sample("sample");
        const Var feature("feature");
        combined(sample, feature) = Halide::undef<float>();
        combined(sample, feature) =
            keep * unless_zero(keep, combined(sample, feature)) +
            scale * unless_zero(scale, select(source_is_target, combined(sample, feature), source(sample, feature)));

        const std::vector<Strides> strides = {allow_strides(source), allow_strides(combined)};
        spread(combined.update().specialize(source_is_target), sample, feature, strides, processor());
        spread(combined.update(), sample, feature, strides, processor());
    }
};

/** Between any strides, however far apart. Features past the source's last repeat it. */
class CopyGenerator : public LayerGenerator<CopyGenerator> {
public:
    Input<Buffer<void, 2>> source{"source"};
    Output<Buffer<void, 2>> copied{"copied"};

    void configure() {
        source.set_type(stored_type(storage));
        copied.set_type(stored_type(storage));
    }

    void generate() {
        const Var sample("sample");
        const Var feature("feature");
        copied(sample, feature) = source(sample, min(feature, source.dim(1).max()));
        allow_strides(source);
        allow_strides(copied);
        spread(Func(copied), feature, sample, processor());
    }
};

/** Says of each sample whether it holds Inf or NaN. */
class FindNonFiniteGenerator : public LayerGenerator<FindNonFiniteGenerator> {
public:
    Input<Buffer<void, 2>> x{"x"};
    Output<Buffer<int32_t, 1>> found{"found"};

    void configure() {
        x.set_type(stored_type(storage));
    }

    void generate() {
        constexpr int threads = 256;
        constexpr int at_once = 4;
        const Var sample("sample");
        const Operand input = operand(x);
        RDom each(0, at_once, 0, (input.features - 1) / (threads * at_once) + 1, 0, threads, "each");
        const Expr feature = min((each.y * at_once + each.x) * threads + each.z, input.features - 1);
        each.where(is_non_finite(x(sample, feature), storage));
        Func any("any");
        any(sample) = 0;
        // The value names the domain, or Halide would not loop over it.
        any(sample) = min(each.x + 1, 1);
        found(sample) = any(sample);
        start_at_zero({found});

        any.compute_at(found, sample);
        if (processor().is_gpu) {
            // The threads that find one all store the same.
            found.gpu_blocks(sample);
            any.store_in(Halide::MemoryType::GPUShared);
            any.update().allow_race_conditions().unroll(each.x).gpu_threads(each.z).never_partition_all();
        }
    }
};

class GradReluGenerator : public LayerGenerator<GradReluGenerator> {
public:
    Input<Buffer<void, 2>> y{"y"};
    Input<Buffer<void, 2>> dy{"dy"};
    Input<bool> y_is_dz{"y_is_dz"};
    Input<bool> dy_is_dz{"dy_is_dz"};
    Output<Buffer<void, 2>> dz{"dz"};

    void configure() {
        y.set_type(stored_type(storage));
        dy.set_type(stored_type(storage));
        dz.set_type(stored_type(storage));
    }

    void generate() {
        const Var sample("sample");
        const Var feature("feature");
        dz(sample, feature) = Halide::undef(stored_type(storage));
        dz(sample, feature) =
            select(is_cut_off(select(y_is_dz, dz(sample, feature), y(sample, feature)), storage),
                   cast(stored_type(storage), 0), select(dy_is_dz, dz(sample, feature), dy(sample, feature)));

        const std::vector<Strides> strides = {allow_strides(y), allow_strides(dy), allow_strides(dz)};
        for (Stage stage : {dz.update().specialize(y_is_dz), Stage(dz.update())}) {
            spread(stage.specialize(dy_is_dz), sample, feature, strides, processor());
            spread(stage, sample, feature, strides, processor());
        }
    }
};

class GradBiasGenerator : public LayerGenerator<GradBiasGenerator> {
public:
    Input<Buffer<void, 2>> dy{"dy"};
    Input<bool> add{"add"};
    Output<Buffer<float, 1>> dbias{"dbias"};

    void configure() {
        dy.set_type(stored_type(storage));
    }

    void generate() {
        // Summing strips apart keeps a long batch accurate.
        constexpr int strip_samples = 256;
        const Var feature("feature");
        const Var strip("strip");
        const Operand gradient = operand(dy);
        RDom sample(0, strip_samples, "sample");
        sample.where(sample < gradient.batch - strip * strip_samples);
        Func partial("partial");
        partial(feature, strip) += gradient.at(strip * strip_samples + sample, min(feature, gradient.features - 1));
        const RDom strips(0, (gradient.batch - 1) / strip_samples + 1, "strips");
        Func total("total");
        total(feature) += partial(feature, strips);
        dbias(feature) = Halide::undef<float>();
        dbias(feature) = select(add, dbias(feature) + total(feature), total(feature));

        start_at_zero({dbias});
        const Var outer("outer");
        const Var inner("inner");
        const int width = processor().is_gpu ? 64 : 16;
        dbias.update().split(feature, outer, inner, width, TailStrategy::GuardWithIf);
        partial.compute_at(total, strips);
        if (processor().is_gpu) {
            dbias.update().gpu_blocks(outer).gpu_threads(inner);
            total.compute_at(dbias, inner);
        } else {
            total.compute_at(dbias, outer).bound_extent(feature, width).vectorize(feature);
            total.update().reorder(feature, strips).vectorize(feature);
            partial.vectorize(feature).update().reorder(feature, sample).vectorize(feature);
        }
    }
};

}  // namespace
}  // namespace spillway::sparse::stages

HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::GatherGenerator, sparse_gather)
HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::GatherSumsGenerator, sparse_gather_sums)
HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::CombineGenerator, sparse_combine)
HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::CopyGenerator, sparse_copy)
HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::FindNonFiniteGenerator, sparse_find_non_finite)
HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::GradReluGenerator, sparse_grad_relu)
HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::GradBiasGenerator, sparse_grad_bias)
