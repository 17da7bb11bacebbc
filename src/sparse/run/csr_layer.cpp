#include "sparse/run/csr_layer.h"

#include "sparse/data/checks.h"
#include "sparse/plan/gpu_costs.h"
#include "sparse/run/gpus.h"
#include "sparse/run/non_finite.h"
#include "sparse/run/operands.h"
#include "sparse/run/passes.h"
#include "sparse/run/prebuilt.h"

namespace spillway::sparse {
namespace {

constexpr halide_type_t index_type = halide_type_of<int32_t>();

std::atomic<uint64_t> next_number = 0;

LayerOptions options_for(const Pattern &pattern, Device device, Block block) {
    LayerOptions options{device, Type::Float32, block};
    options.allow_small_batch_copies = false;
    check_options(pattern, options);
    return device != Device::OpenCL ? options : throw Error("a layer over CSR arrays can't be on OpenCL");
}

Argument integers_at(const LayerCall &call, uint64_t address, std::initializer_list<int> extents) {
    Argument array = dense(index_type, extents);
    array.buffer.host =
        call.queue.gpu != nullptr ? no_host_memory() : static_cast<uint8_t *>(runtime::as_pointer(address));
    if (call.queue.gpu != nullptr) {
        call.queue.gpu->wrap(*array.get(), address);
    }
    return array;
}

Argument values_of(const LayerCall &call, const Matrix &w) {
    return storage_of(w).to_read(call.queue).as({w.pattern().nonzeros()});
}

}  // namespace

struct CsrLayer::Contents {
    Contents(const Pattern &given, const LayerOptions &options)
        : pattern(given), back_end(open_back_end(options.device)), passes(pattern, options, back_end) {}

    /** Gives a kernel these rows' offsets and all of the columns, and then the other arguments. */
    template<typename... Arguments>
    void run(LayerCall &call, Kind kind, Type type, CsrIndices indices, int first, int rows,
             Arguments... arguments) const {
        call.run(call.only(kind, type), 1,
                 integers_at(call, indices.offsets, {pattern.rows() + 1}).cropped(0, first, rows + 1),
                 integers_at(call, indices.columns, {pattern.nonzeros()}), arguments...);
    }

    /** Computes the samples whose flags are set again. */
    void redo(LayerCall &call, Pass pass, CsrIndices indices, const Argument &flags, const Matrix &w, const Tensor &x,
              const std::optional<Tensor> &bias, Tensor &y) const {
        const Argument values = values_of(call, w);
        const Argument input = storage_of(x).to_read(call.queue);
        const Argument output = storage_of(y).to_write(call.queue, Write::Add);
        if (pass == Pass::Forward) {
            run(call, Kind::CsrForward, x.type(), indices, 0, pattern.rows(), flags, values, input,
                bias ? storage_of(*bias).to_read(call.queue).as({pattern.rows()}) : values, bias.has_value(), output);
        } else {
            run(call, Kind::CsrGradA, x.type(), indices, 0, pattern.rows(), flags, values, input, output);
        }
        call.wrote(storage_of(y));
    }

    /** A flag for each sample, which is set once any pass has found other indices. Empty if none is needed. */
    std::optional<Argument> compare(LayerCall &call, CsrIndices indices, int batch) const {
        if (call.queue.gpu == nullptr || batch == 0 || pattern.nonzeros() == 0) {
            return std::nullopt;
        }
        const Argument both = kept_indices()->to_read(call.queue);
        const int count = both.dim[0].extent - 1;
        // Passes on different streams may set it at once, but all to the same.
        Argument flag = both.cropped(0, count, 1);
        const HostWord word = host_word(*call.queue.gpu, number);
        word_for_host = word.on_host;
        run(call, Kind::CsrCompare, Type::Float32, indices, 0, pattern.rows(), both.cropped(0, 0, count), number,
            flag.as({}), integers_at(call, word.on_device, {}));
        flag.dim[0] = {0, batch, 0};
        return flag;
    }

    /** The offsets, the columns and the flag. A layer that only a dense library runs never needs them. */
    const Storage *kept_indices() const {
        const std::lock_guard lock(mutex);
        if (!kept) {
            std::vector<int32_t> both = pattern.offsets();
            both.insert(both.end(), pattern.indices().begin(), pattern.indices().end());
            both.push_back(0);
            const auto count = static_cast<int>(packed_size(static_cast<int64_t>(both.size())));
            kept = std::make_unique<Storage>(std::move(both), std::initializer_list<int>{count});
        }
        return kept.get();
    }

    const Pattern pattern;
    const BackEnd back_end;
    const Passes passes;
    /** What the device leaves in the host's word. */
    const int32_t number = static_cast<int32_t>(next_number++ % INT32_MAX) + 1;
    mutable std::atomic<const volatile int32_t *> word_for_host = nullptr;

private:
    mutable ForkSafeMutex mutex;
    mutable std::unique_ptr<const Storage> kept;
};

CsrLayer::CsrLayer(const Pattern &pattern, Device device, Block block)
    : contents(std::make_shared<Contents>(pattern, options_for(pattern, device, block))) {}

bool CsrLayer::is_stale() const {
    const volatile int32_t *word = contents->word_for_host;
    return word != nullptr && *word == contents->number;
}

void CsrLayer::forward(CsrIndices indices, const Matrix &w, const Tensor &x, const std::optional<Tensor> &bias,
                       Tensor &y, const Context &context) const {
    LayerCall call(contents->back_end, context);
    check_forward(call, w, 1, x, y, {bias}, Type::Float32);
    const std::optional<Argument> differs = contents->compare(call, indices, x.batch());
    contents->passes.multiply(call, Pass::Forward, Schedule::Automatic, &w, x, {bias}, y);
    if (differs) {
        contents->redo(call, Pass::Forward, indices, *differs, w, x, bias, y);
    }
}

void CsrLayer::grad_a(CsrIndices indices, const Matrix &w, const Tensor &dy, Tensor &dx, const Context &context) const {
    LayerCall call(contents->back_end, context);
    check_grad_a(call, w, 1, dy, dx, Type::Float32);
    const std::optional<Argument> differs = contents->compare(call, indices, dy.batch());
    contents->passes.multiply(call, Pass::GradA, Schedule::Automatic, &w, dy, {}, dx);
    if (differs) {
        contents->redo(call, Pass::GradA, indices, *differs, w, dy, {}, dx);
    }
}

void CsrLayer::grad_w(CsrIndices indices, const Tensor &x, const Tensor &dy, Matrix &dw, const Context &context) const {
    LayerCall call(contents->back_end, context);
    check_grad_w(call, contents->pattern, 1, x, dy, dw, Type::Float32);
    const std::optional<Argument> differs = contents->compare(call, indices, x.batch());
    contents->passes.grad_w(call, Schedule::Automatic, x, dy, {}, dw, Write::Replace);
    if (differs) {
        contents->run(call, Kind::CsrGradW, x.type(), indices, 0, dy.features(), *differs,
                      storage_of(x).to_read(call.queue), storage_of(dy).to_read(call.queue),
                      storage_of(dw).to_write(call.queue, Write::Add).as({contents->pattern.nonzeros()}));
        call.wrote(dw);
    }
}

bool CsrLayer::dense_is_faster(int batch, Type type) const {
    const Pattern &pattern = contents->pattern;
    if (!is_cuda(contents->back_end) || pattern.nonzeros() == 0) {
        return false;
    }
    // The kernels load an operand from shared memory for each product, and take the batch in strips of 32 bytes. Before
    // that, the pass moves some 20 bytes for each entry, to compare and to pack it.
    const double density = pattern.nonzeros() / (static_cast<double>(pattern.rows()) * pattern.columns());
    const auto strips = static_cast<double>(divide_up(batch * bytes_of(type), 32));
    return gpu_dense_is_faster(density * (strips / 4 + 1.5), density, batch, type);
}

void CsrLayer::dense_rows(CsrIndices indices, const Matrix &w, int first, Tensor &rows, const Context &context) const {
    LayerCall call(contents->back_end, context);
    check_readable(call, "W", storage_of(w));
    check_output(call, "the rows' tensor", rows, rows.batch(), contents->pattern.columns(), rows.type());
    check_rows(first, rows, contents->pattern.rows());
    contents->run(call, Kind::CsrUnpack, rows.type(), indices, first, rows.batch(), values_of(call, w),
                  storage_of(rows).to_write(call.queue, Write::Replace));
    call.wrote(storage_of(rows));
}

void CsrLayer::mend(Pass pass, CsrIndices indices, const Matrix &w, const Tensor &x, const std::optional<Tensor> &bias,
                    Tensor &y, const Context &context) const {
    LayerCall call(contents->back_end, context);
    pass == Pass::Forward ? check_forward(call, w, 1, x, y, {bias}, Type::Float32)
                          : check_grad_a(call, w, 1, x, y, Type::Float32);
    const NonFiniteSamples chosen(call, x);
    contents->redo(call, pass, indices, chosen.flags, w, x, bias, y);
}

void CsrLayer::sample_rows(CsrIndices indices, int first, const Tensor &rows, Matrix &dw,
                           const Context &context) const {
    LayerCall call(contents->back_end, context);
    check_input(call, "the rows' tensor", rows, rows.batch(), contents->pattern.columns(), Type::Float32);
    check_writable(call, "dW", storage_of(dw));
    check_rows(first, rows, contents->pattern.rows());
    contents->run(call, Kind::CsrSample, Type::Float32, indices, first, rows.batch(),
                  storage_of(rows).to_read(call.queue),
                  storage_of(dw).to_write(call.queue, Write::Add).as({contents->pattern.nonzeros()}));
    call.wrote(dw);
}

}  // namespace spillway::sparse
