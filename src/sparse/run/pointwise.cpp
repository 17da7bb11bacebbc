// The layer's functions around the passes, which let a whole step of training stay on its device.

#include "sparse/data/checks.h"
#include "sparse/run/layer_contents.h"
#include "sparse/run/operands.h"
#include "sparse/run/slices.h"

namespace spillway::sparse {
namespace {

using Use = Sliced::Use;

/** Returns whether there was anything to write. */
bool run_combine(LayerCall &call, Storage &target, float keep, const Storage &source, float scale) {
    const bool is_same = is_in_place("the source", source, "the target", target);
    if (target.span_bytes == 0) {
        return false;
    }
    const Argument from = source.to_read(call.queue);
    call.run(call.only(Kind::Combine, Type::Float32), 1, keep, from, scale, is_same,
             target.to_write(call.queue, Write::Add));
    return true;
}

void combine_tensors(LayerCall &call, const Tensor &target, float keep, const Tensor &source, float scale) {
    if (needs_slices(call, {&target, &source})) {
        is_in_place("the source", storage_of(source), "the target", storage_of(target));
        in_slices(call, {{target, Use::Both}, {source}}, [&](std::vector<Tensor> &slices, bool /*is_first*/) {
            combine_tensors(call, slices[0], keep, slices[1], scale);
        });
    } else if (run_combine(call, storage_of(target), keep, storage_of(source), scale)) {
        call.wrote(storage_of(target));
    }
}

void run_grad_relu(LayerCall &call, const Tensor &y, const Tensor &dy, const Tensor &dz) {
    const bool y_is_dz = is_in_place("Y", storage_of(y), "dZ", storage_of(dz));
    const bool dy_is_dz = is_in_place("dY", storage_of(dy), "dZ", storage_of(dz));
    if (needs_slices(call, {&y, &dy, &dz})) {
        in_slices(call, {{y}, {dy}, {dz, Use::Write}}, [&](std::vector<Tensor> &slices, bool /*is_first*/) {
            run_grad_relu(call, slices[0], slices[1], slices[2]);
        });
    } else if (storage_of(dz).span_bytes > 0) {
        const Argument activations = storage_of(y).to_read(call.queue);
        const Argument gradients = storage_of(dy).to_read(call.queue);
        call.run(call.only(Kind::GradRelu, y.type()), 1, activations, gradients, y_is_dz, dy_is_dz,
                 storage_of(dz).to_write(call.queue, y_is_dz || dy_is_dz ? Write::Add : Write::Replace));
        call.wrote(storage_of(dz));
    }
}

void run_grad_bias(LayerCall &call, const Tensor &dy, const Tensor &dbias, Write write) {
    if (needs_slices(call, {&dy})) {
        in_slices(call, {{dy}}, [&](std::vector<Tensor> &slices, bool is_first) {
            run_grad_bias(call, slices[0], dbias, is_first ? write : Write::Add);
        });
    } else if (storage_of(dy).span_bytes > 0) {
        call.run(call.only(Kind::GradBias, dy.type()), 1, storage_of(dy).to_read(call.queue), write == Write::Add,
                 storage_of(dbias).to_write(call.queue, write).as({dy.features()}));
        call.wrote(storage_of(dbias));
    } else if (write == Write::Replace) {
        call.clear(storage_of(dbias));
    }
}

}  // namespace

void Layer::grad_relu(const Tensor &y, const Tensor &dy, Tensor &dz, const Context &context) const {
    LayerCall call(self().back_end, context);
    const Type type = type_of_pass(y, dy, self().options.type);
    check_input(call, "Y", y, y.batch(), outputs(), type);
    check_input(call, "dY", dy, y.batch(), outputs(), type);
    check_output(call, "dZ", dz, y.batch(), outputs(), type);
    run_grad_relu(call, y, dy, dz);
}

void Layer::grad_bias(const Tensor &dy, Tensor &dbias, Write write, const Context &context) const {
    LayerCall call(self().back_end, context);
    check_input(call, "dY", dy, dy.batch(), outputs(), dy.type());
    check_output(call, "the bias's gradient", dbias, 1, outputs(), Type::Float32);
    check_adjacent("the bias's gradient", dbias);
    check_apart("dY", storage_of(dy), "the bias's gradient", storage_of(dbias));
    run_grad_bias(call, dy, dbias, write);
}

void Layer::combine(Matrix &target, float keep, const Matrix &source, float scale, const Context &context) const {
    LayerCall call(self().back_end, context);
    check_pattern("the target", target.pattern(), self().weights.pattern());
    check_pattern("the source", source.pattern(), self().weights.pattern());
    check_writable(call, "the target", storage_of(target));
    check_readable(call, "the source", storage_of(source));
    if (run_combine(call, storage_of(target), keep, storage_of(source), scale)) {
        call.wrote(target);
    }
}

void Layer::combine(Tensor &target, float keep, const Tensor &source, float scale, const Context &context) const {
    LayerCall call(self().back_end, context);
    check_output(call, "the target", target, target.batch(), target.features(), Type::Float32);
    check_input(call, "the source", source, target.batch(), target.features(), Type::Float32);
    combine_tensors(call, target, keep, source, scale);
}

}  // namespace spillway::sparse
