#include "compare/values.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "support/half.h"

namespace spillway::comparing {
namespace {

template<typename T>
T element(const halide_buffer_t &buffer, size_t index) {
    T value;
    std::memcpy(&value, buffer.host + index * sizeof(T), sizeof(T));
    return value;
}

double real_at(const halide_buffer_t &buffer, size_t index) {
    if (buffer.type.bits > 16) {
        return buffer.type.bits == 32 ? element<float>(buffer, index) : element<double>(buffer, index);
    }
    return (buffer.type.code == halide_type_bfloat ? from_bfloat16 : from_float16)(element<uint16_t>(buffer, index));
}

bool has_reals(const halide_buffer_t &buffer) {
    return buffer.type.code == halide_type_float || buffer.type.code == halide_type_bfloat;
}

}  // namespace

double typical_magnitude(const halide_buffer_t &buffer) {
    std::vector<double> magnitudes;
    for (size_t i = 0; has_reals(buffer) && i < buffer.number_of_elements(); i++) {
        const double magnitude = std::abs(real_at(buffer, i));
        if (std::isfinite(magnitude) && magnitude > 0) {
            magnitudes.push_back(magnitude);
        }
    }
    if (magnitudes.empty()) {
        return 0;
    }
    const auto middle = magnitudes.begin() + static_cast<ptrdiff_t>((magnitudes.size() - 1) / 2);
    std::nth_element(magnitudes.begin(), middle, magnitudes.end());
    return *middle;
}

std::string difference(const halide_buffer_t &found, const halide_buffer_t &expected, double typical,
                       double tolerance) {
    const size_t count = expected.number_of_elements();
    const auto bytes = static_cast<size_t>(expected.type.bytes());
    const bool is_real = has_reals(expected);
    const auto is_close = [&](double a, double b) {
        return std::isfinite(b) ? std::abs(a - b) <= tolerance * (std::abs(b) + typical)
                                : std::isnan(a) && std::isnan(b);
    };
    size_t wrong = 0;
    size_t first = 0;
    for (size_t i = 0; i < count; i++) {
        if (std::memcmp(found.host + i * bytes, expected.host + i * bytes, bytes) != 0 &&
            !(is_real && is_close(real_at(found, i), real_at(expected, i)))) {
            first = wrong++ == 0 ? i : first;
        }
    }
    return wrong == 0 ? ""
                      : std::to_string(wrong) + " of " + std::to_string(count) + " values are wrong, from element " +
                            std::to_string(first);
}

}  // namespace spillway::comparing
