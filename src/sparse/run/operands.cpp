#include "sparse/run/operands.h"

#include "sparse/data/checks.h"
#include "sparse/data/type_names.h"
#include "sparse/pack/gpu_shape.h"

namespace spillway::sparse {
namespace {

/** An array's bytes, as equally spaced runs. */
struct Runs {
    int64_t run_bytes;
    int64_t spacing;
};

/** Arrays in different spaces are apart. Each cl_mem is a space of its own. */
std::pair<const Gpu *, uint64_t> space_of(const Storage &array) {
    const bool is_opencl = array.home() != nullptr && array.home()->device() == Device::OpenCL;
    return {array.home(), is_opencl ? array.address() : 0};
}

Runs runs_of(const Storage &array) {
    const auto &dim = array.shape().dim;
    const int64_t bytes = array.shape().buffer.type.bytes();
    const auto [inner, outer] = dim[0].stride > dim[1].stride ? std::pair(dim[1], dim[0]) : std::pair(dim[0], dim[1]);
    return {(int64_t{inner.extent - 1} * inner.stride + 1) * bytes, outer.stride * bytes};
}

bool is_empty(const Storage &array) {
    return array.span_bytes == 0;
}

/** Slices of one array's columns interleave without overlapping. Anything more intricate is refused. */
bool may_overlap(const Storage &one, const Storage &other) {
    if (is_empty(one) || is_empty(other) || space_of(one) != space_of(other)) {
        return false;
    }
    const bool is_first = one.address() <= other.address();
    const Storage &first = is_first ? one : other;
    const Storage &second = is_first ? other : one;
    const auto distance = static_cast<int64_t>(second.address() - first.address());
    if (first.span_bytes <= distance) {
        return false;
    }
    const Runs a = runs_of(first);
    const Runs b = runs_of(second);
    if (a.spacing != b.spacing || a.spacing == 0) {
        return true;
    }
    const int64_t gap = distance % a.spacing;
    return gap < a.run_bytes || gap + b.run_bytes > a.spacing;
}

bool repeats_elements(const Storage &array) {
    const auto steps_over = [](const halide_dimension_t &outer, const halide_dimension_t &inner) {
        return (inner.extent == 1 || inner.stride > 0) &&
               (outer.extent == 1 || outer.stride > int64_t{inner.extent - 1} * inner.stride);
    };
    const auto &dim = array.shape().dim;
    return !steps_over(dim[0], dim[1]) && !steps_over(dim[1], dim[0]);
}

/** Whether a GPU can take a dimension in whole and aligned vectors. */
bool is_in_vectors(const Storage &array, size_t along) {
    const auto &dim = array.shape().dim;
    const int lanes = gpu::vector_bytes / array.shape().buffer.type.bytes();
    return dim.at(along).stride == 1 && dim.at(along).extent % lanes == 0 && dim.at(1 - along).stride % lanes == 0 &&
           starts_a_vector(array);
}

}  // namespace

bool starts_a_vector(const Storage &array) {
    // Only a view of CUDA's memory can start within one.
    return array.home() == nullptr || array.home()->device() != Device::Cuda ||
           array.address() % gpu::vector_bytes == 0;
}

Type type_of_pass(const Tensor &a, const Tensor &b, Type usual) {
    return b.type() == usual ? usual : a.type();
}

void check_readable(const LayerCall &call, const char *name, const Storage &array) {
    const Gpu *gpu = call.queue.gpu;
    if (call.queue.is_replayed && array.home() == nullptr && !is_empty(array)) {
        call.refuse_replay(name + std::string(" is not a device view"));
    }
    if (array.home() != nullptr && array.home() != gpu) {
        const bool is_same_api = gpu != nullptr && gpu->device() == array.home()->device();
        throw Error(name + std::string(!is_same_api ? " is on another kind of device than the layer"
                                       : gpu->device() == Device::OpenCL ? " is in another OpenCL context than the "
                                                                           "call; set Context::stream to a queue of it"
                                                                         : " is on another CUDA device than the call; "
                                                                           "set Context::cuda_device"));
    }
}

void check_writable(const LayerCall &call, const char *name, const Storage &array) {
    check_readable(call, name, array);
    if (!array.is_writable) {
        throw Error(name + std::string(" is a view of const memory"));
    }
    if (!is_empty(array) && repeats_elements(array)) {
        throw Error(name + std::string("'s strides make its elements overlap"));
    }
}

void check_input(const LayerCall &call, const char *name, const Tensor &tensor, int batch, int features, Type type) {
    if (tensor.batch() != batch || tensor.features() != features) {
        throw Error(name + (" is " + shape_text(tensor.batch(), tensor.features())) + ", but must be " +
                    shape_text(batch, features));
    }
    if (tensor.type() != type) {
        throw Error(name + std::string(" is ") + name_of(tensor.type()) + ", but must be " + name_of(type));
    }
    constexpr int most_samples = 1 << 30;
    if (batch > most_samples) {
        throw Error(name + (" has over " + std::to_string(most_samples)) + " samples; split the batch");
    }
    if (call.back_end == BackEnd::OpenCL && storage_of(tensor).span_bytes > INT32_MAX) {
        throw Error(name + std::string(" spans 2 GiB or more, which is too much for OpenCL; split the batch"));
    }
    if (is_cuda(call.back_end) && features * bytes_of(type) > INT32_MAX) {
        throw Error(name + std::string(" has 2 GiB or more in one sample, which is too much for a GPU"));
    }
    check_readable(call, name, storage_of(tensor));
}

void check_output(const LayerCall &call, const char *name, const Tensor &tensor, int batch, int features, Type type) {
    check_input(call, name, tensor, batch, features, type);
    check_writable(call, name, storage_of(tensor));
}

void check_adjacent(const char *name, const Tensor &tensor) {
    if (!is_empty(storage_of(tensor)) && storage_of(tensor).shape().dim[1].stride != 1) {
        throw Error(name + std::string(" must have a feature stride of 1"));
    }
}

void check_apart(const char *input_name, const Storage &input, const char *output_name, const Storage &output) {
    if (may_overlap(input, output)) {
        throw Error(output_name + std::string(" overlaps ") + input_name);
    }
}

bool is_in_place(const char *input_name, const Storage &input, const char *output_name, const Storage &output) {
    const bool is_same = input.home() == output.home() && input.address() == output.address() &&
                         input.shape().dim[0].stride == output.shape().dim[0].stride &&
                         input.shape().dim[1].stride == output.shape().dim[1].stride;
    if (!is_same) {
        check_apart(input_name, input, output_name, output);
    }
    return is_same;
}

void check_forward(const LayerCall &call, const Tensor &x, int inputs, const Tensor &y, int outputs,
                   const Epilogue &epilogue, Type usual) {
    const Type type = type_of_pass(x, y, usual);
    check_input(call, "X", x, x.batch(), inputs, type);
    check_output(call, "Y", y, x.batch(), outputs, type);
    check_apart("X", storage_of(x), "Y", storage_of(y));
    if (epilogue.bias) {
        check_input(call, "the bias", *epilogue.bias, 1, outputs, Type::Float32);
        check_adjacent("the bias", *epilogue.bias);
        check_apart("the bias", storage_of(*epilogue.bias), "Y", storage_of(y));
    }
}

void check_forward(const LayerCall &call, const Matrix &w, int groups, const Tensor &x, const Tensor &y,
                   const Epilogue &epilogue, Type usual) {
    check_forward(call, x, w.pattern().columns() * groups, y, w.pattern().rows(), epilogue, usual);
    check_readable(call, "W", storage_of(w));
    check_apart("W", storage_of(w), "Y", storage_of(y));
}

void check_grad_a(const LayerCall &call, const Matrix &w, int groups, const Tensor &dy, const Tensor &dx, Type usual) {
    const Type type = type_of_pass(dy, dx, usual);
    check_input(call, "dY", dy, dy.batch(), w.pattern().rows(), type);
    check_output(call, "dX", dx, dy.batch(), w.pattern().columns() * groups, type);
    check_apart("dY", storage_of(dy), "dX", storage_of(dx));
    check_readable(call, "W", storage_of(w));
    check_apart("W", storage_of(w), "dX", storage_of(dx));
}

void check_activations(const LayerCall &call, const Pattern &w, int groups, const Tensor &x, const Tensor &dy,
                       Type usual) {
    const Type type = type_of_pass(x, dy, usual);
    check_input(call, "X", x, x.batch(), w.columns() * groups, type);
    check_input(call, "dY", dy, x.batch(), w.rows(), type);
}

void check_grad_w(const LayerCall &call, const Pattern &w, int groups, const Tensor &x, const Tensor &dy,
                  const Matrix &dw, Type usual) {
    check_activations(call, w, groups, x, dy, usual);
    check_pattern("dW", dw.pattern(), w);
    check_writable(call, "dW", storage_of(dw));
    check_apart("X", storage_of(x), "dW", storage_of(dw));
    check_apart("dY", storage_of(dy), "dW", storage_of(dw));
}

void check_rows(int first, const Tensor &rows, int count) {
    if (first < 0 || rows.batch() > count - first) {
        throw Error("W has " + std::to_string(count) + " rows, and so not " + std::to_string(rows.batch()) +
                    " from row " + std::to_string(first));
    }
}

PlanRequest request_for(const LayerCall &call, Pass pass, std::initializer_list<const Tensor *> inputs,
                        const Tensor &rows_side) {
    const Storage &rows = storage_of(rows_side);
    PlanRequest request{pass, rows_side.type(), rows_side.batch(), Layout::FeatureMajor,
                        rows.shape().dim[0].stride == 1};
    bool has_samples = is_in_vectors(rows, 0);
    bool has_features = is_in_vectors(rows, 1);
    for (const Tensor *input : inputs) {
        if (storage_of(*input).shape().dim[0].stride != 1) {
            request.layout = Layout::BatchMajor;
        }
        has_samples = has_samples && is_in_vectors(storage_of(*input), 0);
        has_features = has_features && is_in_vectors(storage_of(*input), 1);
    }
    if (call.queue.gpu != nullptr) {
        request.loads = has_samples ? Loads::Samples : has_features ? Loads::Features : Loads::Singles;
    }
    return request;
}

}  // namespace spillway::sparse
