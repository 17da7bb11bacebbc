#include "sparse/run/non_finite.h"

#include "support/half.h"

namespace spillway::sparse {
namespace {

/** Samples share a walk of W, as many as fill a few vectors. */
constexpr size_t samples_per_walk = 16;
using WalkValues = std::array<float, samples_per_walk>;

/** Inf and NaN have every bit of the exponent set. With no early exit, the loop is vectorized. */
template<typename Bits>
bool any_has_all_of(Bits exponent, const uint8_t *start, const halide_dimension_t &along) {
    Bits found = 0;
    for (int64_t i = 0; i < along.extent; i++) {
        Bits bits = 0;
        std::memcpy(&bits, start + i * along.stride * int64_t{sizeof(Bits)}, sizeof(Bits));
        found |= (bits & exponent) == exponent ? 1 : 0;
    }
    return found != 0;
}

/** Of the elements that have this `index` in `dimension`. */
bool has_non_finite(const Argument &array, Type type, size_t dimension, int64_t index) {
    const uint8_t *start = array.buffer.host + index * array.dim.at(dimension).stride * bytes_of(type);
    const halide_dimension_t &along = array.dim.at(1 - dimension);
    return type == Type::Float32 ? any_has_all_of<uint32_t>(0x7F800000, start, along)
                                 : any_has_all_of<uint16_t>(type == Type::Float16 ? 0x7C00 : 0x7F80, start, along);
}

uint16_t narrowed(float value, Type type) {
    return type == Type::Float16 ? to_float16(value) : to_bfloat16(value);
}

float widened(uint16_t bits, Type type) {
    return type == Type::Float16 ? from_float16(bits) : from_bfloat16(bits);
}

int64_t position_in(const Argument &array, int64_t sample, size_t feature) {
    return sample * array.dim[0].stride + static_cast<int64_t>(feature) * array.dim[1].stride;
}

float element_of(const Argument &array, Type type, int sample, size_t feature) {
    const int64_t position = position_in(array, sample, feature);
    return type == Type::Float32 ? reinterpret_cast<const float *>(array.buffer.host)[position]
                                 : widened(reinterpret_cast<const uint16_t *>(array.buffer.host)[position], type);
}

/** As a pass of that type reads them. */
std::vector<float> values_as(Type type, const Matrix &weights) {
    const Argument stored = storage_of(weights).to_read();
    const auto *first = reinterpret_cast<const float *>(stored.buffer.host);
    std::vector<float> values(first, first + weights.pattern().nonzeros());
    if (type != Type::Float32) {
        for (float &value : values) {
            value = widened(narrowed(value, type), type);
        }
    }
    return values;
}

void add_products(const Pattern &pattern, const std::vector<float> &values, const Tiling &tiling,
                  const std::vector<WalkValues> &inputs, std::vector<WalkValues> &sums) {
    const std::vector<int32_t> &offsets = pattern.offsets();
    const std::vector<int32_t> &indices = pattern.indices();
    const auto group_rows = static_cast<size_t>(pattern.rows() / tiling.groups);
    for (size_t row = 0, entry = 0; row + 1 < offsets.size(); row++) {
        const size_t first_column = row / group_rows * static_cast<size_t>(pattern.columns());
        for (; entry < static_cast<size_t>(offsets[row + 1]); entry++) {
            const size_t column = first_column + static_cast<size_t>(indices[entry]);
            const float weight = values[entry];
            const WalkValues input = inputs[tiling.transposed ? row : column];
            WalkValues &sum = sums[tiling.transposed ? column : row];
            for (size_t lane = 0; lane < samples_per_walk; lane++) {
                sum[lane] += weight * input[lane];
            }
        }
    }
}

}  // namespace

std::vector<int> find_non_finite_samples(const Tensor &x) {
    const Argument array = storage_of(x).to_read();
    const Type type = x.type();
    // Usually there are none, which is quickest to see in the order of the memory.
    bool may_have_any = array.dim[1].stride <= array.dim[0].stride || array.dim[0].extent == 1;
    for (int feature = 0; !may_have_any && feature < array.dim[1].extent; feature++) {
        may_have_any = has_non_finite(array, type, 1, feature);
    }
    std::vector<int> samples;
    for (int sample = 0; may_have_any && sample < array.dim[0].extent; sample++) {
        if (has_non_finite(array, type, 0, sample)) {
            samples.push_back(sample);
        }
    }
    return samples;
}

NonFiniteSamples::NonFiniteSamples(LayerCall &call, const Tensor &x)
    : loan(call, x.batch() * int64_t{sizeof(int32_t)}), input(storage_of(x).to_read(call.queue)),
      flags(loan.memory.as(halide_type_of<int32_t>(), {x.batch()})) {
    call.run(call.only(Kind::FindNonFinite, x.type()), 1, input, flags);
}

SampleResults::SampleResults(std::vector<int> chosen, const Matrix &weights, const Tiling &tiling, const Tensor &x,
                             const Epilogue &epilogue)
    : samples(std::move(chosen)) {
    const Type type = x.type();
    const Pattern pattern = weights.pattern();
    const std::vector<float> values = values_as(type, weights);
    const Argument input = storage_of(x).to_read();
    const auto outputs = static_cast<size_t>(tiling.transposed ? pattern.columns() * tiling.groups : pattern.rows());
    const std::vector<float> bias = epilogue.bias ? epilogue.bias->values() : std::vector<float>(outputs);
    std::vector<WalkValues> inputs(static_cast<size_t>(x.features()));
    std::vector<WalkValues> sums;
    results.reserve(samples.size() * outputs);
    for (size_t first = 0; first < samples.size(); first += samples_per_walk) {
        const size_t lanes = std::min(samples_per_walk, samples.size() - first);
        for (size_t lane = 0; lane < lanes; lane++) {
            for (size_t feature = 0; feature < inputs.size(); feature++) {
                inputs[feature][lane] = element_of(input, type, samples[first + lane], feature);
            }
        }
        sums.assign(outputs, {});
        add_products(pattern, values, tiling, inputs, sums);
        for (size_t lane = 0; lane < lanes; lane++) {
            for (size_t feature = 0; feature < outputs; feature++) {
                const float result = sums[feature][lane] + bias[feature];
                results.push_back(epilogue.relu && result < 0 ? 0 : result);
            }
        }
    }
}

void SampleResults::write_to(Tensor &y) const {
    const Type type = y.type();
    // The other samples stay, so Y has to be read too.
    const Argument output = storage_of(y).to_write({}, Write::Add);
    const auto features = static_cast<size_t>(y.features());
    const float *result = results.data();
    for (const int sample : samples) {
        for (size_t feature = 0; feature < features; feature++, result++) {
            const int64_t position = position_in(output, sample, feature);
            if (type == Type::Float32) {
                reinterpret_cast<float *>(output.buffer.host)[position] = *result;
            } else {
                reinterpret_cast<uint16_t *>(output.buffer.host)[position] = narrowed(*result, type);
            }
        }
    }
    storage_of(y).written({});
}

}  // namespace spillway::sparse
