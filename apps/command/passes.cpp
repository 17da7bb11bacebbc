#include "command/commands.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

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

std::string joined(const std::vector<int> &extents, const std::string &separator) {
    std::string text;
    for (const int extent : extents) {
        text += (text.empty() ? "" : separator) + std::to_string(extent);
    }
    return text;
}

std::string shape_of(const std::vector<int> &leading, int columns) {
    return "[" + joined(leading, ", ") + ", " + std::to_string(columns) + "]";
}

/** X or dY, with a row for each sample. */
struct SampleFile {
    Dense samples;
    /** The file's extents before the features, which a result gets too. A vector is a batch of one. */
    std::vector<int> batch;
};

/** `name` is X or dY, which has a column for each of W's `features`. */
SampleFile read_operand(const std::string &path, const std::string &name, int features, const Flags &options,
                        const sparse::Pattern &weights) {
    SampleFile operand;
    operand.samples = sparse::read_array(path, operand.batch);
    if (operand.batch.empty()) {
        operand.batch = {1};
    }
    if (operand.samples.columns != features) {
        throw Error(path + " is " + shape_of(operand.batch, operand.samples.columns) + ", but " + options.weights +
                    " is " + shape_of({weights.rows()}, weights.columns()) + ", so " + name + " must be [" +
                    (operand.batch.size() == 1 ? "batch, " : "..., ") + std::to_string(features) + "]" +
                    (operand.batch.back() == features ? "; is it transposed?" : ""));
    }
    return operand;
}

SampleFile read_x(const Flags &options, const sparse::Pattern &weights) {
    return read_operand(options.input, "X", weights.columns(), options, weights);
}

SampleFile read_dy(const Flags &options, const sparse::Pattern &weights) {
    return read_operand(options.grad, "dY", weights.rows(), options, weights);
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

/** Has `pass` fill a tensor with `features` for each sample of `operand`, and saves that. */
template<typename Pass>
void write_result(const Flags &options, const SampleFile &operand, int features, Pass pass) {
    const int batch = operand.samples.rows;
    const uint64_t count = static_cast<uint64_t>(batch) * static_cast<uint64_t>(features);
    if (count > INT32_MAX) {
        throw Error(options.output + ": a result of " + shape_of(operand.batch, features) +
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
    sparse::write_array(options.output, result, operand.batch);
}

}  // namespace

void forward(const Flags &options) {
    check_output(options.output, {".npy"});
    sparse::Matrix weights = sparse::read_matrix(options.weights);
    const SampleFile x = read_x(options, weights.pattern());
    const sparse::Layer layer(std::move(weights), options.layer);
    write_result(options, x, layer.outputs(),
                 [&](Tensor &y) { layer.forward(as_tensor(x.samples, options.layer.type), y); });
}

void grad_a(const Flags &options) {
    check_output(options.output, {".npy"});
    sparse::Matrix weights = sparse::read_matrix(options.weights);
    const SampleFile dy = read_dy(options, weights.pattern());
    const sparse::Layer layer(std::move(weights), options.layer);
    write_result(options, dy, layer.inputs(),
                 [&](Tensor &dx) { layer.grad_a(as_tensor(dy.samples, options.layer.type), dx); });
}

void grad_w(const Flags &options) {
    check_output(options.output, {".mtx", ".npz"});
    sparse::Matrix weights = sparse::read_matrix(options.weights);
    const SampleFile x = read_x(options, weights.pattern());
    const SampleFile dy = read_dy(options, weights.pattern());
    // Equal counts in other shapes, such as [batch, sequence] and [sequence, batch], would pair the wrong samples.
    if (x.batch != dy.batch) {
        throw Error(options.input + " has a batch of " + joined(x.batch, " x ") + ", but " + options.grad +
                    " has one of " + joined(dy.batch, " x "));
    }
    const sparse::Layer layer(std::move(weights), options.layer);
    sparse::Matrix dw(layer.weights().pattern());
    layer.grad_w(as_tensor(x.samples, options.layer.type), as_tensor(dy.samples, options.layer.type), dw);
    sparse::write_matrix(options.output, dw);
}

}  // namespace spillway::command
