#include "bundle/nvidia/device.h"

#include <cuda_runtime_api.h>

#include "support/half.h"

namespace spillway::bench::nvidia {
namespace {

using sparse::Type;

template<typename T>
Memory copy_in(const std::vector<T> &values) {
    Memory memory = allocate(values.size() * sizeof(T));
    require(cudaMemcpy(memory.get(), values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice), "cudaMemcpy");
    return memory;
}

template<typename T>
std::vector<T> copy_out(const Memory &memory, size_t count) {
    std::vector<T> values(count);
    require(cudaMemcpy(values.data(), memory.get(), count * sizeof(T), cudaMemcpyDeviceToHost), "cudaMemcpy");
    return values;
}

std::vector<uint16_t> narrowed(const std::vector<float> &values, Type type) {
    std::vector<uint16_t> bits(values.size());
    std::transform(values.begin(), values.end(), bits.begin(), type == Type::Float16 ? to_float16 : to_bfloat16);
    return bits;
}

}  // namespace

Memory allocate(size_t bytes) {
    void *pointer = nullptr;
    require(cudaMalloc(&pointer, std::max<size_t>(bytes, 1)), "cudaMalloc");
    Memory memory(pointer, cudaFree);
    require(cudaMemset(pointer, 0, bytes), "cudaMemset");
    return memory;
}

Memory upload(const std::vector<int32_t> &indices) {
    return copy_in(indices);
}

DeviceValues::DeviceValues(size_t zeros, Type stored)
    : count(zeros), type(stored), memory(allocate(count * (type == Type::Float32 ? 4 : 2))) {}

DeviceValues::DeviceValues(const std::vector<float> &values, Type stored)
    : count(values.size()), type(stored),
      memory(type == Type::Float32 ? copy_in(values) : copy_in(narrowed(values, type))) {}

cudaDataType DeviceValues::data_type() const {
    return type == Type::Float32 ? CUDA_R_32F : type == Type::Float16 ? CUDA_R_16F : CUDA_R_16BF;
}

std::vector<float> DeviceValues::download() const {
    if (type == Type::Float32) {
        return copy_out<float>(memory, count);
    }
    const std::vector<uint16_t> bits = copy_out<uint16_t>(memory, count);
    std::vector<float> values(count);
    std::transform(bits.begin(), bits.end(), values.begin(), type == Type::Float16 ? from_float16 : from_bfloat16);
    return values;
}

DenseMatrix DenseMatrix::of(const Array &array, Type type) {
    const std::vector<float> values(array.data(), array.data() + int64_t{array.batch} * array.features);
    return {{values, type}, array.batch, array.features, !array.is_feature_major()};
}

DenseMatrix DenseMatrix::of_zeros(int rows, int columns, bool is_row_major, Type type) {
    return {{static_cast<size_t>(rows) * static_cast<size_t>(columns), type}, rows, columns, is_row_major};
}

std::vector<float> DenseMatrix::download() const {
    const std::vector<float> stored = values.download();
    return is_row_major ? stored : sparse::Tensor::view(stored.data(), Type::Float32, rows, columns, 1, rows).values();
}

void add_way(std::vector<Contender> &ways, Contender way, const std::function<bool()> &launch,
             const std::function<void()> &prepare) {
    bool is_supported = false;
    way.packing_seconds = seconds_of([&] {
        if (prepare) {
            prepare();
        }
        is_supported = launch();
        require(cudaDeviceSynchronize(), way.way.c_str());
    });
    if (is_supported) {
        way.repeats = gpu_repeats;
        way.run = [launch, name = way.way] {
            for (int i = 0; i < gpu_repeats; i++) {
                if (!launch()) {
                    throw std::runtime_error(name + " refused a launch");
                }
            }
            require(cudaDeviceSynchronize(), name.c_str());
        };
        ways.push_back(way);
    }
}

std::string device_name() {
    cudaDeviceProp properties{};
    require(cudaGetDeviceProperties(&properties, 0), "cudaGetDeviceProperties");
    return properties.name;
}

}  // namespace spillway::bench::nvidia
