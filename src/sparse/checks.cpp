#include "sparse/checks.h"

#include <string>

#include "sparse/storage.h"

namespace spillway::sparse {
namespace {

std::string shape_text(int64_t rows, int64_t columns) {
    return "[" + std::to_string(rows) + ", " + std::to_string(columns) + "]";
}

std::string type_text(Type type) {
    return type == Type::Float32 ? "float32" : type == Type::Float16 ? "float16" : "bfloat16";
}

/** A tensor's bytes, as equally spaced runs. */
struct Footprint {
    int64_t start;
    int64_t run_bytes;
    int64_t spacing;
    int64_t end;
};

Footprint footprint_of(const Tensor &tensor) {
    const RawBuffer &buffer = Access::of(tensor).buffer;
    const int64_t bytes = buffer.type().bytes();
    const auto reach = [&](int d) { return int64_t{buffer.dim(d).extent() - 1} * buffer.dim(d).stride() * bytes; };
    const int outer = buffer.dim(0).stride() > buffer.dim(1).stride() ? 0 : 1;
    const auto start = reinterpret_cast<intptr_t>(buffer.data());
    return {start, reach(1 - outer) + bytes, buffer.dim(outer).stride() * bytes, start + reach(0) + reach(1) + bytes};
}

bool is_empty(const Tensor &tensor) {
    return tensor.batch() == 0 || tensor.features() == 0;
}

/** Slices of one array's columns interleave without overlapping. Anything more intricate is refused. */
bool may_overlap(const Tensor &one, const Tensor &other) {
    if (is_empty(one) || is_empty(other)) {
        return false;
    }
    Footprint a = footprint_of(one);
    Footprint b = footprint_of(other);
    if (a.start > b.start) {
        std::swap(a, b);
    }
    if (a.end <= b.start) {
        return false;
    }
    if (a.spacing != b.spacing || a.spacing == 0) {
        return true;
    }
    const int64_t gap = (b.start - a.start) % a.spacing;
    return gap < a.run_bytes || gap + b.run_bytes > a.spacing;
}

bool repeats_elements(const RawBuffer &buffer) {
    const auto steps_over = [&](int outer, int inner) {
        return (buffer.dim(inner).extent() == 1 || buffer.dim(inner).stride() > 0) &&
               (buffer.dim(outer).extent() == 1 ||
                buffer.dim(outer).stride() > int64_t{buffer.dim(inner).extent() - 1} * buffer.dim(inner).stride());
    };
    return !steps_over(0, 1) && !steps_over(1, 0);
}

}  // namespace

void check_options(const Pattern &pattern, const LayerOptions &options) {
    using std::to_string;
    if (options.groups < 1 || pattern.rows() % options.groups != 0) {
        throw Error("W's " + to_string(pattern.rows()) + " rows don't make " + to_string(options.groups) + " groups");
    }
    constexpr int most_features = 1 << 30;
    if (pattern.rows() > most_features || int64_t{pattern.columns()} * options.groups > most_features) {
        throw Error("a layer can have at most " + to_string(most_features) + " inputs and as many outputs");
    }
    if (options.block.rows < 1 || options.block.columns < 1) {
        throw Error("a block can't be " + to_string(options.block.rows) + " by " + to_string(options.block.columns));
    }
    if (options.memory_budget < 0) {
        throw Error("the memory budget can't be " + to_string(options.memory_budget));
    }
}

void check_same_shape(const Pattern &before, const Pattern &after) {
    if (before.rows() != after.rows() || before.columns() != after.columns()) {
        throw Error("the new pattern is " + shape_text(after.rows(), after.columns()) + ", but the old one is " +
                    shape_text(before.rows(), before.columns()));
    }
}

void check_input(const char *name, const Tensor &tensor, int batch, int features, Type type, Device device) {
    if (tensor.batch() != batch || tensor.features() != features) {
        throw Error(name + (" is " + shape_text(tensor.batch(), tensor.features())) + ", but must be " +
                    shape_text(batch, features));
    }
    if (tensor.type() != type) {
        throw Error(name + (" is " + type_text(tensor.type())) + ", but must be " + type_text(type));
    }
    constexpr int most_samples = 1 << 30;
    if (batch > most_samples) {
        throw Error(name + (" has over " + std::to_string(most_samples)) + " samples; split the batch");
    }
    if (device != Device::Cpu && !is_empty(tensor) && Access::of(tensor).buffer.size_in_bytes() > INT32_MAX) {
        throw Error(name + std::string(" spans 2 GiB or more, which is too much for a GPU; split the batch"));
    }
}

void check_output(const char *name, const Tensor &tensor, int batch, int features, Type type, Device device) {
    check_input(name, tensor, batch, features, type, device);
    if (!Access::of(tensor).is_writable) {
        throw Error(name + std::string(" is a view of const memory"));
    }
    if (!is_empty(tensor) && repeats_elements(Access::of(tensor).buffer)) {
        throw Error(name + std::string("'s strides make its elements overlap"));
    }
}

void check_adjacent(const char *name, const Tensor &tensor) {
    if (!is_empty(tensor) && Access::of(tensor).buffer.dim(1).stride() != 1) {
        throw Error(name + std::string(" must have a feature stride of 1"));
    }
}

void check_apart(const char *input_name, const Tensor &input, const char *output_name, const Tensor &output) {
    if (may_overlap(input, output)) {
        throw Error(output_name + std::string(" overlaps ") + input_name);
    }
}

bool has_same_memory(const Tensor &a, const Tensor &b) {
    const RawBuffer &first = Access::of(a).buffer;
    const RawBuffer &second = Access::of(b).buffer;
    return first.data() == second.data() && first.dim(0).stride() == second.dim(0).stride() &&
           first.dim(1).stride() == second.dim(1).stride();
}

void check_same_or_apart(const char *input_name, const Tensor &input, const char *output_name, const Tensor &output) {
    if (!has_same_memory(input, output)) {
        check_apart(input_name, input, output_name, output);
    }
}

void check_pattern(const char *name, const Matrix &matrix, const Pattern &expected) {
    const Pattern &found = matrix.pattern();
    if (found != expected) {
        const auto text = [](const Pattern &pattern) {
            return shape_text(pattern.rows(), pattern.columns()) + " with " + std::to_string(pattern.nonzeros()) +
                   " entries";
        };
        throw Error(name + (" was made for another pattern, " + text(found)) + ", and not for this one, " +
                    text(expected) + ". PatternChange::carry moves values to a new pattern");
    }
}

}  // namespace spillway::sparse
