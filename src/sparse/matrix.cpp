#include <spillway/sparse/matrix.h>

#include <atomic>
#include <string>

#include "sparse/storage.h"

namespace spillway::sparse {

void Matrix::Contents::mark_changed() {
    static std::atomic<uint64_t> latest{0};
    version = ++latest;
}

Matrix::Matrix(const Pattern &pattern) : Matrix(pattern, std::vector<float>(pattern.indices().size())) {}

Matrix::Matrix(const Pattern &pattern, std::vector<float> values) {
    if (values.size() != pattern.indices().size()) {
        throw Error("the pattern has " + std::to_string(pattern.nonzeros()) + " entries, but there are " +
                    std::to_string(values.size()) + " values");
    }
    contents = std::make_unique<Contents>(Contents{pattern, std::move(values), RawBuffer()});
    contents->buffer = RawBuffer(halide_type_of<float>(), contents->values.data(), pattern.nonzeros());
    contents->buffer.set_host_dirty();
    contents->mark_changed();
}

Matrix::Matrix(const Matrix &other) : Matrix(other.pattern(), other.values()) {}

Matrix::Matrix(Matrix &&other) noexcept = default;

Matrix &Matrix::operator=(Matrix other) noexcept {
    contents.swap(other.contents);
    return *this;
}

Matrix::~Matrix() = default;

Pattern Matrix::pattern() const {
    return Access::of(*this).pattern;
}

const std::vector<float> &Matrix::values() const {
    bring_to_host(Access::of(*this).buffer);
    return contents->values;
}

void Matrix::edit(const std::function<void(float *values)> &change) {
    bring_to_host(Access::of(*this).buffer);
    // Before, for a pass that `change` runs, and after, for what it writes since, even if it throws.
    const auto mark = [](Contents *changed) {
        changed->buffer.set_host_dirty();
        changed->mark_changed();
    };
    mark(contents.get());
    const std::unique_ptr<Contents, decltype(mark)> at_exit(contents.get(), mark);
    change(contents->values.data());
}

}  // namespace spillway::sparse
