#include <spillway/sparse/matrix.h>

#include <cstring>
#include <string>

#include "sparse/data/contents.h"

namespace spillway::sparse {

uint64_t new_version() {
    static std::atomic<uint64_t> latest{0};
    return ++latest;
}

Matrix::Matrix(std::shared_ptr<Contents> shared) : contents(std::move(shared)) {}

Matrix::Matrix(const Pattern &pattern) : Matrix(pattern, std::vector<float>(pattern.indices().size())) {}

Matrix::Matrix(const Pattern &pattern, std::vector<float> values) {
    if (values.size() != pattern.indices().size()) {
        throw Error("the pattern has " + std::to_string(pattern.nonzeros()) + " entries, but there are " +
                    std::to_string(values.size()) + " values");
    }
    contents = std::make_shared<Contents>(pattern, std::move(values));
}

Matrix Matrix::view(const Pattern &pattern, float *values) {
    check_address(Contents::shape_over(pattern, values), reinterpret_cast<uintptr_t>(values));
    return Matrix(std::make_shared<Contents>(pattern, values, Storage::Owner::CallerOnHost));
}

Matrix Matrix::view(const Pattern &pattern, const float *values) {
    check_address(Contents::shape_over(pattern, values), reinterpret_cast<uintptr_t>(values));
    return Matrix(std::make_shared<Contents>(pattern, values, Storage::Owner::CallerOnHost, false));
}

Matrix::Matrix(const Matrix &other)
    : contents(storage_of(other).owner == Storage::Owner::Library
                   ? std::make_shared<Contents>(other.pattern(), other.values())
                   : other.contents) {}

Matrix::Matrix(Matrix &&other) noexcept = default;

Matrix &Matrix::operator=(Matrix other) noexcept {
    contents.swap(other.contents);
    return *this;
}

Matrix::~Matrix() = default;

Pattern Matrix::pattern() const {
    return Internals::of(*this).pattern;
}

const std::vector<float> &Matrix::values() const {
    Contents &self = Internals::of(*this);
    if (self.storage.owner == Storage::Owner::Library) {
        self.storage.to_read();
        return self.values;
    }
    const std::lock_guard lock(self.copying);
    self.values.resize(self.pattern.indices().size());
    const Argument current = self.storage.to_read();
    const uint8_t *now = current.buffer.host;
    // Another thread may be reading the copy, so it is written only if it differs.
    if (const size_t bytes = self.values.size() * sizeof(float);
        bytes > 0 && std::memcmp(self.values.data(), now, bytes) != 0) {
        std::memcpy(self.values.data(), now, bytes);
    }
    return self.values;
}

void Matrix::edit(const std::function<void(float *values)> &change) {
    Contents &self = Internals::of(*this);
    if (!self.storage.is_writable) {
        throw Error("a view of const memory can't be edited");
    }
    auto *values = reinterpret_cast<float *>(self.storage.to_write({}, Write::Add).buffer.host);
    // Before, for a pass that `change` runs, and after, for what it writes since, even if it throws.
    const auto mark = [&self] {
        self.version = new_version();
        self.storage.written({});
    };
    mark();
    try {
        change(values);
    } catch (...) {
        mark();
        throw;
    }
    mark();
}

void Matrix::refresh() {
    Internals::of(*this).version = new_version();
}

}  // namespace spillway::sparse
