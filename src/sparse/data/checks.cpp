#include "sparse/data/checks.h"

namespace spillway::sparse {

std::string shape_text(int64_t rows, int64_t columns) {
    return "[" + std::to_string(rows) + ", " + std::to_string(columns) + "]";
}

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

void check_pattern(const char *name, const Pattern &found, const Pattern &expected) {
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
