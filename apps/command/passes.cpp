#include "command/passes.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <limits>

#include <strings.h>
#include <unistd.h>

#include <spillway/sparse/files.h>

namespace spillway::command {
namespace {

using sparse::Dense;
using sparse::Error;
using sparse::Tensor;
using sparse::Type;

/** Catches the usual mistakes before the work, not after it. */
void check_output(const std::string &path, const std::vector<std::string> &extensions) {
    namespace fs = std::filesystem;
    std::error_code ignored;
    if (fs::is_directory(path, ignored)) {
        throw Error(path + ": " + std::strerror(EISDIR));
    }
    const std::string extension = fs::path(path).extension();
    if (std::none_of(extensions.begin(), extensions.end(),
                     [&](const std::string &each) { return strcasecmp(each.c_str(), extension.c_str()) == 0; })) {
        throw Error(path + ": the output's name must end in " + extensions.front() +
                    (extensions.size() > 1 ? " or " + extensions.back() : ""));
    }
    const bool exists = fs::exists(path, ignored);
    if (access(exists ? path.c_str() : (fs::path(path).parent_path() / ".").c_str(), W_OK) != 0) {
        throw Error(path + (exists ? ": " : ": can't write to its folder: ") + std::strerror(errno));
    }
}

std::string shape_of(int rows, int columns) {
    return "[" + std::to_string(rows) + ", " + std::to_string(columns) + "]";
}

/** `name` is X or dY, which has a column for each of W's `features`. */
Dense read_operand(const std::string &path, const std::string &name, int features, const Options &options,
                   const sparse::Pattern &weights) {
    Dense operand = sparse::read_array(path);
    if (operand.columns != features) {
        throw Error(path + " is " + shape_of(operand.rows, operand.columns) + ", but " + options.weights + " is " +
                    shape_of(weights.rows(), weights.columns()) + ", so " + name + " must be [batch, " +
                    std::to_string(features) + "]" + (operand.rows == features ? "; is it transposed?" : ""));
    }
    return operand;
}

Dense read_x(const Options &options, const sparse::Pattern &weights) {
    return read_operand(options.input, "X", weights.columns(), options, weights);
}

Dense read_dy(const Options &options, const sparse::Pattern &weights) {
    return read_operand(options.grad, "dY", weights.rows(), options, weights);
}

bool is_finite_as(Type type, const std::vector<float> &values) {
    // The least magnitude that rounds to infinity.
    float bound = std::numeric_limits<float>::infinity();
    if (type != Type::Float32) {
        bound = type == Type::Float16 ? 0x1.ffep15F : 0x1.ffp127F;
    }
    // With no early exit, the loop is vectorized.
    int unbounded = 0;
    for (const float value : values) {
        unbounded |= std::abs(value) < bound ? 0 : 1;
    }
    return unbounded == 0;
}

/** `array` must outlive the result. */
Tensor as_tensor(const Dense &array, Type type) {
    if (type == Type::Float32) {
        return Tensor::view(array.values.data(), type, array.rows, array.columns, array.columns, 1);
    }
    Tensor rounded(array.rows, array.columns, type);
    rounded.assign(array.values);
    return rounded;
}

/** Has `pass` fill a tensor of the given shape, and saves that. */
template<typename Pass>
void write_result(const Options &options, int batch, int features, Pass pass) {
    const uint64_t count = static_cast<uint64_t>(batch) * static_cast<uint64_t>(features);
    if (count > INT32_MAX) {
        throw Error(options.output + ": a result of " + shape_of(batch, features) +
                    " is past the limit of 2147483647 values; split the batch");
    }
    Dense result{batch, features, {}};
    if (options.layer.type == Type::Float32) {
        result.values.resize(count);
        Tensor view = Tensor::view(result.values.data(), Type::Float32, batch, features, features, 1);
        pass(view);
    } else {
        Tensor rounded(batch, features, options.layer.type);
        pass(rounded);
        result.values = rounded.values();
    }
    sparse::write_array(options.output, result);
}

}  // namespace

sparse::Layer make_layer(sparse::Matrix weights, sparse::LayerOptions options,
                         std::initializer_list<const Dense *> operands) {
    options.allow_dense = options.allow_dense && is_finite_as(options.type, weights.values());
    for (const Dense *operand : operands) {
        options.allow_dense = options.allow_dense && is_finite_as(options.type, operand->values);
    }
    return sparse::Layer(std::move(weights), options);
}

void forward(const Options &options) {
    check_output(options.output, {".npy"});
    sparse::Matrix weights = sparse::read_matrix(options.weights);
    const Dense x = read_x(options, weights.pattern());
    sparse::Layer layer = make_layer(std::move(weights), options.layer, {&x});
    write_result(options, x.rows, layer.outputs(),
                 [&](Tensor &y) { layer.forward(as_tensor(x, options.layer.type), y); });
}

void grad_a(const Options &options) {
    check_output(options.output, {".npy"});
    sparse::Matrix weights = sparse::read_matrix(options.weights);
    const Dense dy = read_dy(options, weights.pattern());
    sparse::Layer layer = make_layer(std::move(weights), options.layer, {&dy});
    write_result(options, dy.rows, layer.inputs(),
                 [&](Tensor &dx) { layer.grad_a(as_tensor(dy, options.layer.type), dx); });
}

void grad_w(const Options &options) {
    check_output(options.output, {".mtx", ".npz"});
    sparse::Matrix weights = sparse::read_matrix(options.weights);
    const Dense x = read_x(options, weights.pattern());
    const Dense dy = read_dy(options, weights.pattern());
    if (x.rows != dy.rows) {
        throw Error(options.input + " has a batch of " + std::to_string(x.rows) + ", but " + options.grad +
                    " has one of " + std::to_string(dy.rows));
    }
    sparse::Layer layer = make_layer(std::move(weights), options.layer, {&x, &dy});
    sparse::Matrix dw(layer.weights().pattern());
    layer.grad_w(as_tensor(x, options.layer.type), as_tensor(dy, options.layer.type), dw);
    sparse::write_matrix(options.output, dw);
}

}  // namespace spillway::command
