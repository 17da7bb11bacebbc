// LayerFuncs, which puts the layer's kernels into a user's JIT pipeline. It asks the planner for a kernel as Layer
// does, and calls that kernel's stages on the user's Funcs. W is packed into parameters (packed_params.h), so new
// values or a new pattern need no recompiling.

#include <spillway/sparse/funcs.h>

#include <list>
#include <thread>

#include "packed_params.h"
#include "sparse/data/checks.h"
#include "sparse/plan/gpu_costs.h"
#include "sparse/plan/planner.h"
#include "sparse/plan/scratch.h"

namespace spillway::sparse {
namespace {

using namespace stages;

/** Each kernel that can be a stage, compiled for the layer's own block, or for single entries if that spans groups. */
std::vector<Build> builds_in_pipelines(const Processor &processor, const Pattern &pattern, const FuncsOptions &options,
                                       Pass pass) {
    Block block = options.block;
    if (options.groups > 1 &&
        (pattern.rows() / options.groups % block.rows != 0 || pattern.columns() % block.columns != 0)) {
        block = {};
    }
    const InPipelines needed =
        block.rows == 1 && block.columns == 1 ? InPipelines::SingleEntries : InPipelines::AnyBlock;
    std::vector<Build> builds;
    for (const KernelRecord &kernel : kernel_table()) {
        if (kernel.in_pipelines >= needed && kernel.is_for_gpu() == processor.is_gpu) {
            builds.push_back({&kernel, Type::Float32, pass == Pass::GradA ? Block{block.columns, block.rows} : block});
        }
    }
    return builds;
}

/** The size of the thread pool that will run the pipeline. */
int jit_threads() {
    const int started = Halide::Internal::JITSharedRuntime::get_num_threads();
    return started > 0 ? started : static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
}

Processor processor_for(const Halide::Target &target, const FuncsOptions &options) {
    Processor processor = stages::processor_of(target);
    if (options.scratch != Halide::MemoryType::Auto && options.scratch != Halide::MemoryType::GPUShared) {
        processor.shared_bytes = 0;
    }
    return processor;
}

LayerOptions layer_options(const FuncsOptions &options) {
    LayerOptions converted;
    converted.block = options.block;
    converted.groups = options.groups;
    converted.allow_dense = false;  // the pattern may change, and the kernel can't
    return converted;
}

}  // namespace

struct LayerFuncs::Contents {
    /** A kernel that some Func uses, and W as it reads it. */
    template<typename Params>
    struct Packed {
        Choice choice;
        PlanRequest request;
        Params params;
    };

    /** As Layer would, for a batch that is a constant, and otherwise for a large one. */
    PlanRequest request_at(Pass pass, const Expr &batch) const {
        const std::optional<int64_t> known = Halide::Internal::as_const_int(Halide::Internal::simplify(batch));
        const int samples = known && *known > 0 ? static_cast<int>(*known) : Planner::large_batch;
        return {pass, Type::Float32, samples, options.layout};
    }

    Choice choose(const Pattern &pattern, const PlanRequest &request, std::vector<Build> builds) const {
        Choice choice = *Planner(pattern, layer_options(options), processor, std::move(builds), false).choose(request);
        choice.format.may_use_spans = false;
        return choice;
    }

    template<typename Params>
    Packed<Params> &packed_for(std::list<Packed<Params>> &known, const PlanRequest &request) {
        const Pattern pattern = weights.pattern();
        const Choice choice = choose(pattern, request, builds_in_pipelines(processor, pattern, options, request.pass));
        for (Packed<Params> &each : known) {
            if (each.request.pass == request.pass && each.choice.build.kernel == choice.build.kernel) {
                return each;
            }
        }
        Packed<Params> added{choice, request, Params(choice.format)};
        pack(added, weights, choice.format);
        return known.emplace_back(std::move(added));
    }

    static void pack(Packed<ProductParams> &packed, const Matrix &matrix, const Format &format) {
        packed.params.set_pattern(matrix.pattern(), format);
        packed.params.set_values(matrix.values());
    }

    void pack(Packed<DotsParams> &packed, const Matrix &matrix, const Format &format) const {
        const int64_t chunks =
            format.has_patches() ? count_packed(matrix.pattern(), format).dots / format.shape.ways : 0;
        packed.params.set_pattern(matrix.pattern(), format, jit_threads(),
                                  gpu_dots_parts(processor, format.shape, chunks, packed.request.batch));
    }

    /** A new pattern may have its rows cut elsewhere, but keeps the kernel. */
    template<typename Params>
    void repack(std::list<Packed<Params>> &known, const Matrix &matrix) const {
        for (Packed<Params> &each : known) {
            pack(each, matrix, choose(matrix.pattern(), each.request, {each.choice.build}).format);
        }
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

    /** Of a result that is computed whole, in the layout's order. */
    Func as_result(Func result, const Expr &batch, int rows) const {
        const std::vector<Var> args = result.args();
        result.bound(args[0], 0, batch).bound(args[1], 0, rows);
        if (options.layout == Layout::BatchMajor) {
            result.reorder_storage(args[1], args[0]);
            result.output_buffer().dim(0).set_stride(Expr()).dim(1).set_stride(1);
        }
        return result.compute_root();
    }

    Func run_kernel(Pass pass, const Operand &x, const decltype(ProductJob::finish) &finish) {
        const Packed<ProductParams> &packed = packed_for(products, request_at(pass, x.batch));
        const KernelShape &shape = packed.choice.format.shape;
        const PackedMatrix w = packed.params.matrix(shape);
        const int rows = pass == Pass::GradA ? inputs() : outputs();
        const auto pick = [](const Expr &is_first, const Expr &a, const Expr &b) { return select(is_first, a, b); };
        const Expr task_bands = max(bands_per_task(w.bands, (x.batch - 1) / shape.strip + 1, jit_threads(), pick), 1);
        Func result(pass == Pass::GradA ? "grad_a" : "forward");
        packed.choice.build.kernel->product_stages(
            {w, x, x.strides, rows, processor.is_gpu ? Expr(packed.params.band_height) : shape.band_rows, task_bands,
             finish, processor, shape, options.scratch, packed.params.slab_columns},
            result);
        return as_result(result, x.batch, rows);
    }

    Func product(Pass pass, const Operand &x, const Finish &finish) {
        // A CPU's kernels finish their sums at their own Vars.
        Func on_cpu_or_plain = run_kernel(pass, x, [&](const Expr &sum, const Expr &sample, const Expr &row) {
            const auto as_var = [](const Expr &index) { return Var(index.as<Halide::Internal::Variable>()->name); };
            return finish && !processor.is_gpu ? finish(sum, as_var(sample), as_var(row)) : sum;
        });
        return finish && processor.is_gpu ? finish_on_gpu(pass, x, on_cpu_or_plain, finish) : on_cpu_or_plain;
    }

    /** A GPU's kernels store in the order of their threads, where a sum is no function of two Vars. So `finish` is
     * given the stored sums, and moves into the kernel unless some Func of its own reads them. */
    Func finish_on_gpu(Pass pass, const Operand &x, const Func &sums, const Finish &finish) {
        namespace ir = Halide::Internal;
        const Var sample;
        const Var row;
        const Expr stored = sums(sample, row);
        Func result(sums.name() + "_finished");
        result(sample, row) = finish(stored, sample, row);
        const std::map<std::string, ir::Function> called = ir::find_direct_calls(result.function());
        if (std::none_of(called.begin(), called.end(), [&](const auto &each) {
                return each.first != sums.name() && ir::find_transitive_calls(each.second).count(sums.name()) != 0;
            })) {
            return run_kernel(pass, x, [&](const Expr &sum, const Expr &its_sample, const Expr &its_row) {
                return ir::substitute({{sample.name(), its_sample}, {row.name(), its_row}},
                                      ir::substitute(stored, sum, result.value()));
            });
        }
        const Var element;
        const bool is_batch_major = options.layout == Layout::BatchMajor;
        result.reorder(is_batch_major ? row : sample, is_batch_major ? sample : row)
            .fuse(is_batch_major ? row : sample, is_batch_major ? sample : row, element)
            .gpu_tile(element, Var(), Var(), 128, TailStrategy::GuardWithIf);
        return as_result(result, x.batch, pass == Pass::GradA ? inputs() : outputs());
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
    std::list<Packed<ProductParams>> products{};
    std::list<Packed<DotsParams>> dots{};
};

LayerFuncs::LayerFuncs(const Matrix &weights, const Halide::Target &target, const FuncsOptions &options)
    : contents(std::make_unique<Contents>(
          Contents{Matrix(weights.pattern(), weights.values()), processor_for(target, options), options})) {
    check_options(weights.pattern(), layer_options(options));
    if (contents->inputs() == 0 || contents->outputs() == 0) {
        throw Error("a layer in a pipeline needs at least one input and one output");
    }
}

LayerFuncs::LayerFuncs(LayerFuncs &&other) noexcept = default;
LayerFuncs &LayerFuncs::operator=(LayerFuncs &&other) noexcept = default;
LayerFuncs::~LayerFuncs() = default;

Func LayerFuncs::forward(const Func &x, const Expr &batch, const Finish &finish) {
    return contents->product(Pass::Forward, contents->operand("X", x, batch, contents->inputs()), finish);
}

Func LayerFuncs::grad_a(const Func &dy, const Expr &batch, const Finish &finish) {
    return contents->product(Pass::GradA, contents->operand("dY", dy, batch, contents->outputs()), finish);
}

Func LayerFuncs::grad_w(const Func &x, const Func &dy, const Expr &batch) {
    const Operand inputs = contents->operand("X", x, batch, contents->inputs());
    const Operand gradients = contents->operand("dY", dy, batch, contents->outputs());
    const auto &packed = contents->packed_for(contents->dots, contents->request_at(Pass::GradW, batch));
    const Format &format = packed.choice.format;
    Func dots("dots");
    packed.choice.build.kernel->dots_stages({packed.params.chunks(), packed.params.tasks(), inputs, gradients,
                                             contents->processor, format.shape, contents->options.scratch},
                                            dots);
    dots.compute_root();

    const Var entry("entry");
    Func result("grad_w");
    result(entry) = packed.params.dot_of(entry, dots, format);
    if (format.for_gpu) {
        result.gpu_tile(entry, Var(), Var(), 128, TailStrategy::GuardWithIf);
    }
    return result.compute_root();
}

void LayerFuncs::set_weights(const Matrix &weights) {
    const Pattern before = contents->weights.pattern();
    check_same_shape(before, weights.pattern());
    if (weights.pattern() != before) {
        contents->repack(contents->products, weights);
        contents->repack(contents->dots, weights);
    } else {
        for (auto &each : contents->products) {
            each.params.set_values(weights.values());
        }
    }
    contents->weights = Matrix(weights.pattern(), weights.values());
}

}  // namespace spillway::sparse
