#include "sparse/frozen/values.h"

#include "sparse/data/contents.h"
#include "sparse/frozen/packet_layout.h"
#include "sparse/pack/shape.h"
#include "support/half.h"

namespace spillway::sparse {
namespace {

constexpr float largest_int8 = 127;

template<typename Value>
Value read_at(const void *array, int64_t index) {
    Value value;
    std::memcpy(&value, static_cast<const uint8_t *>(array) + index * int64_t{sizeof(Value)}, sizeof(value));
    return value;
}

/** The values as the caller has them. */
class GivenValues {
public:
    explicit GivenValues(const Tensor &tensor)
        : type(static_cast<WeightType>(tensor.type())), array(storage_of(tensor).to_read()) {}

    float operator[](int64_t entry) const {
        return stored_value(type, array.buffer.host, entry * array.dim[1].stride);
    }

    /** To any type but Int8. */
    void round_into(WeightType wanted, uint8_t *to) const {
        const size_t bytes = value_bytes(wanted);
        const int count = array.dim[1].extent;
        if (wanted == type && array.dim[1].stride == 1) {
            std::copy_n(array.buffer.host, static_cast<size_t>(count) * bytes, to);
            return;
        }
        for (int entry = 0; entry < count; entry++, to += bytes) {
            const float value = (*this)[entry];
            if (wanted == WeightType::Float32) {
                std::memcpy(to, &value, sizeof(value));
            } else {
                const uint16_t bits = wanted == WeightType::Float16 ? to_float16(value) : to_bfloat16(value);
                std::memcpy(to, &bits, sizeof(bits));
            }
        }
    }

private:
    WeightType type;
    Argument array;
};

/** It keeps 17 bits, so that its product with any int8 is exact, and rounding W a second time changes nothing. */
float scale_for(float largest) {
    const float exact = largest / largest_int8;
    const uint32_t bits = read_at<uint32_t>(&exact, 0) & ~0x7FU;
    return read_at<float>(&bits, 0);
}

/** Each run of a row's entries that shares a scale is rounded to multiples of it. */
void quantize_row(const Pattern &pattern, int row, const GivenValues &given, int shift, uint8_t *to, float *scales) {
    const int32_t *offsets = pattern.offsets().data();
    const int32_t *columns = pattern.indices().data();
    for (int first = offsets[row], end = first; first < offsets[row + 1]; first = end) {
        float largest = 0;
        for (; end < offsets[row + 1] && columns[end] >> shift == columns[first] >> shift; end++) {
            if (!std::isfinite(given[end])) {
                throw Error("int8 can't hold the Inf or NaN in row " + std::to_string(row) + " and column " +
                            std::to_string(columns[end]) + " of W");
            }
            largest = std::max(largest, std::abs(given[end]));
        }
        const float scale = scales[columns[first] >> shift] = scale_for(largest);
        for (int entry = first; entry < end; entry++) {
            const float steps = scale > 0 ? std::clamp(given[entry] / scale, -largest_int8, largest_int8) : 0;
            to[entry] = static_cast<uint8_t>(static_cast<int8_t>(std::rint(steps)));
        }
    }
}

}  // namespace

size_t value_bytes(WeightType type) {
    return static_cast<size_t>(packet::value_bytes(type));
}

float stored_value(WeightType type, const void *array, int64_t index) {
    return type == WeightType::Float32    ? read_at<float>(array, index)
           : type == WeightType::BFloat16 ? from_bfloat16(read_at<uint16_t>(array, index))
           : type == WeightType::Float16  ? from_float16(read_at<uint16_t>(array, index))
                                          : static_cast<float>(read_at<int8_t>(array, index));
}

void check_format(WeightFormat format) {
    const int columns = format.scale_columns;
    if (format.type < WeightType::Float32 || format.type > WeightType::Int8) {
        throw Error("there is no weight type " + std::to_string(static_cast<int>(format.type)));
    }
    if (columns != 0 && format.type != WeightType::Int8) {
        throw Error("only int8 weights have scales, so scale_columns can't be " + std::to_string(columns));
    }
    if (columns != 0 && (columns < frozen::word_columns || (columns & (columns - 1)) != 0)) {
        throw Error("scale_columns must be a power of two from 32, or 0 for the whole row, and not " +
                    std::to_string(columns));
    }
}

FrozenValues::FrozenValues(const Pattern &pattern, const Tensor &given, WeightFormat format)
    : type(format.type),
      scale_shift(format.scale_columns > 0 ? __builtin_ctz(static_cast<unsigned>(format.scale_columns)) : 30),
      stored((pattern.indices().size() + frozen::overrun) * value_bytes(type)) {
    const GivenValues values(given);
    if (type != WeightType::Int8) {
        values.round_into(type, stored.data());
        return;
    }
    scales_per_row = divide_up(pattern.columns(), int64_t{1} << scale_shift);
    scales.resize(static_cast<size_t>(pattern.rows() * scales_per_row));
    for (int row = 0; row < pattern.rows(); row++) {
        quantize_row(pattern, row, values, scale_shift, stored.data(), scales.data() + row * scales_per_row);
    }
}

void FrozenValues::reorder(const std::vector<int32_t> &entries) {
    const size_t size = value_bytes(type);
    std::vector<uint8_t> moved((entries.size() + frozen::overrun) * size);
    for (size_t position = 0; position < entries.size(); position++) {
        if (entries[position] >= 0) {
            std::copy_n(&stored[static_cast<size_t>(entries[position]) * size], size, &moved[position * size]);
        }
    }
    stored = std::move(moved);
}

float FrozenValues::at(int64_t position, int row, int column) const {
    const float value = stored_value(type, stored.data(), position);
    return type == WeightType::Int8
               ? value * scales[static_cast<size_t>(row * scales_per_row + (column >> scale_shift))]
               : value;
}

frozen::Values FrozenValues::view() const {
    return {type, stored.data(), scales.data(), scales_per_row, scale_shift};
}

int64_t FrozenValues::bytes() const {
    return static_cast<int64_t>(stored.size() + scales.size() * sizeof(float));
}

}  // namespace spillway::sparse
