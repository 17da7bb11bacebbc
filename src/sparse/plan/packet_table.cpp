// The kernels of a frozen layer on CUDA, for each type of W. A shape's strip is a block's samples.

#include <spillway/sparse/frozen.h>

#include "sparse/plan/table.h"

namespace spillway::sparse {
namespace {

template<int samples>
KernelShape strip_of(const Processor & /*processor*/, Block /*block*/) {
    return {{}, samples};
}

}  // namespace

std::vector<KernelRecord> packet_kernels() {
    const std::vector every_type = {Type::Float32, Type::Float16, Type::BFloat16};
    std::vector<KernelRecord> kernels;
    for (const auto &[weights, name] : {std::pair(WeightType::Float32, "float32"),
                                        {WeightType::Float16, "float16"},
                                        {WeightType::BFloat16, "bfloat16"},
                                        {WeightType::Int8, "int8"}}) {
        const auto add = [&, weights = weights, name = name](
                             const std::string &what, Kind kind, const std::vector<Type> &types,
                             Schedule schedule = Schedule::Automatic, decltype(KernelRecord::shape) shape = nullptr) {
            kernels.push_back({"packet_" + what + "_of_" + name, kind, {{{BackEnd::Cuda80}, types}}, schedule, shape});
            kernels.back().weights = weights;
        };
        add("rows_1", Kind::PacketRows, every_type, Schedule::Rows, strip_of<1>);
        add("rows_4", Kind::PacketRows, every_type, Schedule::Rows, strip_of<4>);
        if (weights == WeightType::Float16 || weights == WeightType::BFloat16) {
            const std::vector own_type = {static_cast<Type>(weights)};
            add("rows_8", Kind::PacketRows, own_type, Schedule::Rows, strip_of<8>);
            add("tiles_16", Kind::PacketTiles, own_type, Schedule::Tiles, strip_of<16>);
            add("tiles_32", Kind::PacketTiles, own_type, Schedule::Tiles, strip_of<32>);
        }
        add("unpack", Kind::PacketUnpack, every_type);
        add("mend", Kind::PacketMend, every_type);
    }
    return kernels;
}

}  // namespace spillway::sparse
