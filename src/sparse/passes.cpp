#include "sparse/passes.h"

#include <spillway/runtime.h>

#include "sparse/residence.h"

namespace spillway::sparse {
namespace {

Request request_for(BackEnd back_end, Pass pass, Schedule forced, std::initializer_list<const Tensor *> inputs,
                    const Tensor &rows_side) {
    const RawBuffer &rows = Access::of(rows_side).buffer;
    const bool is_adjacent =
        rows.dim(0).stride() == 1 && (!processor_of(back_end).is_gpu || rows.dim(1).stride() % 4 == 0);
    Request request{pass,
                    (*inputs.begin())->batch(),
                    Layout::FeatureMajor,
                    is_adjacent ? Layout::FeatureMajor : Layout::BatchMajor,
                    true,
                    forced};
    for (const Tensor *input : inputs) {
        const RawBuffer &buffer = Access::of(*input).buffer;
        if (buffer.dim(0).stride() != 1) {
            request.layout = Layout::BatchMajor;
        }
        request.has_quads = request.has_quads && buffer.dim(0).stride() == 1 && request.batch % 4 == 0 &&
                            buffer.dim(1).stride() % 4 == 0;
    }
    return request;
}

}  // namespace

Passes::Passes(const Pattern &weights, const LayerOptions &chosen, BackEnd device)
    : pattern(weights), planner(weights, chosen, device), options(chosen), back_end(device) {}

template<typename Packed>
Packed &Passes::packed_for(const Choice &choice, Copies<Packed> &copies) {
    const auto found =
        std::find_if(copies.begin(), copies.end(), [&](const auto &copy) { return copy.first == choice.packing(); });
    if (found != copies.end()) {
        copies.splice(copies.begin(), copies, found);
        return copies.front().second;
    }
    // A second copy spares repacking around each epoch's short last batch. A budget has room for one.
    const size_t kept = options.memory_budget > 0 ? 0 : 1;
    while (copies.size() > kept) {
        copies.pop_back();
    }
    copies.emplace_front(std::piecewise_construct, std::tuple(choice.packing()),
                         std::forward_as_tuple(pattern, choice));
    return copies.front().second;
}

void Passes::within_budget(const Choice &choice, int batch, const std::function<void()> &run) {
    const int64_t bytes = options.memory_budget > 0 ? planner.describe(choice, batch).scratch_bytes : 0;
    if (bytes == 0) {
        run();
        return;
    }
    const auto words = static_cast<int>(std::min<int64_t>(bytes / 4, INT32_MAX));
    if (workspace.dimensions() == 0 || workspace.dim(0).extent() < words) {
        workspace = RawBuffer();
        workspace = allocate(halide_type_of<float>(), words);
    }
    Workspace given;
    if (processor_of(back_end).is_gpu) {
        given.device = allocate_on_device(workspace, back_end);
        given.device_bytes = int64_t{words} * 4;
    } else {
        given.host = workspace.data();
        given.host_bytes = int64_t{words} * 4;
    }
    with_workspace(given, [&] {
        run();
        return 0;
    });
}

void Passes::multiply(Pass pass, Schedule forced, const Matrix &weights, const Tensor &x, const Epilogue &epilogue,
                      Tensor &y) {
    // A kernel needs one input, even if nothing reads it.
    const float zero = 0;
    const Tensor input = x.features() > 0 ? x : Tensor::view(&zero, x.type(), x.batch(), 1, 0, 0);
    const Choice choice = planner.choose(request_for(back_end, pass, forced, {&input}, y));
    if (y.batch() == 0 || y.features() == 0) {
        return;
    }
    PackedProduct &packed = packed_for(choice, pass == Pass::Forward ? forward_copies : grad_a_copies);
    packed.refresh(weights, choice);
    if (!epilogue.bias && (no_bias.dimensions() == 0 || no_bias.dim(0).extent() < y.features())) {
        no_bias = allocate(halide_type_of<float>(), y.features());
    }
    Reshaped bias(epilogue.bias ? to_read(*epilogue.bias, back_end) : no_bias.raw_buffer(),
                  {epilogue.bias ? y.features() : no_bias.dim(0).extent()});
    within_budget(choice, x.batch(), [&] {
        packed.run(choice, to_read(input, back_end), bias.get(), epilogue.relu, to_write(y, back_end, Write::Replace));
    });
    finish_writing(y);
}

void Passes::grad_w(Schedule forced, const Tensor &x, const Tensor &dy, PackedDots::Origin origin, Matrix &dw,
                    Write write) {
    Request request = request_for(back_end, Pass::GradW, forced, {&x, &dy}, dy);
    if (pattern.rows() > dy.features() - origin.row) {
        request.rows_side = Layout::BatchMajor;  // only a panel can stand in for the rows that dY lacks
    }
    const Choice choice = planner.choose(request);
    if (x.batch() == 0 && write == Write::Replace) {
        dw.edit([&](float *values) { std::fill_n(values, pattern.nonzeros(), 0.0F); });
    }
    if (x.batch() == 0 || pattern.nonzeros() == 0) {
        return;
    }
    PackedDots &packed = packed_for(choice, grad_w_copies);
    within_budget(choice, x.batch(), [&] {
        packed.run(choice, to_read(x, back_end), to_read(dy, back_end), origin, write == Write::Add,
                   to_write(dw, back_end, write));
    });
}

void Passes::drop_copies(Pass pass) {
    if (pass == Pass::GradW) {
        grad_w_copies.clear();
    } else {
        (pass == Pass::Forward ? forward_copies : grad_a_copies).clear();
    }
}

int64_t Passes::packed_bytes() const {
    int64_t total = 0;
    const auto add = [&](const auto &copies) {
        for (const auto &copy : copies) {
            total += copy.second.bytes();
        }
    };
    add(forward_copies);
    add(grad_a_copies);
    add(grad_w_copies);
    return total;
}

}  // namespace spillway::sparse
