// The CPU's products that copy X a slab at a time, at the sizes where their packing changes.

#include <cmath>

#include <spillway/sparse/frozen.h>

#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

/** Each row has `length` adjacent entries, which move along with it. */
Pattern banded_pattern(int rows, int columns, int length) {
    Coo coo{rows, columns, {}, {}, {}};
    for (int row = 0; row < rows; row++) {
        for (int entry = 0; entry < length; entry++) {
            coo.row_indices.push_back(row);
            coo.column_indices.push_back(static_cast<int>(int64_t{row} * (columns - length) / (rows - 1)) + entry);
        }
    }
    return from_coo(coo).pattern();
}

TEST(Slabs, AreRightOnWideTallAndBandedLayers) {
    LayerOptions options;
    options.allow_dense = false;
    for (const Pattern &pattern :
         {uneven_pattern(70, 4100, 0.05, 1), uneven_pattern(2400, 290, 0.15, 1), banded_pattern(1100, 6200, 40),
          uneven_pattern(3, 65535, 0.3, 1), uneven_pattern(3, 65536, 0.3, 1)}) {
        for (unsigned cpu = 1; cpu < 3; cpu++) {
            const CpuLimit limit(cpu);
            for (const int batch : {1, 7, 33}) {
                SCOPED_TRACE(testing::Message() << pattern.rows() << "x" << pattern.columns() << ", batch " << batch
                                                << ", " << limit.name);
                expect_right({pattern, batch, options}, true);
            }
            const Matrix w = random_matrix(pattern, 1);
            EXPECT_EQ(FrozenLayer(w, options).weights().values(), w.values());
        }
    }
}

TEST(Slabs, KeepASamplesBitsBesideOneThatIsNotFinite) {
    constexpr int rows = 90;
    constexpr int columns = 2100;
    for (unsigned cpu = 1; cpu < 3; cpu++) {
        const CpuLimit limit(cpu);
        Layer layer(random_matrix(uneven_pattern(rows, columns, 0.1, 1), 2));
        layer.force(Pass::Forward, Schedule::Lanes);
        Operands operands = operands_for(layer, random_tensor(6, columns, 3), Tensor(6, rows));
        operands.run(layer, Pass::Forward);
        const std::vector<uint32_t> finite = bits_of(operands.y.values());
        for (const int column : {0, 31, columns - 1}) {
            std::vector<float> values = random_tensor(6, columns, 3).values();
            values[static_cast<size_t>(column)] = column == 0 ? std::nanf("") : INFINITY;
            operands.x.assign(values);
            operands.run(layer, Pass::Forward);
            EXPECT_LT(operands.error(Pass::Forward, layer.weights()), 1) << limit.name << ", column " << column;
            EXPECT_TRUE(std::equal(finite.begin() + rows, finite.end(), bits_of(operands.y.values()).begin() + rows));
        }
    }
}

TEST(Slabs, RectifyAFewSamplesAsTheyDoMany) {
    for (unsigned cpu = 1; cpu < 3; cpu++) {
        const CpuLimit limit(cpu);
        for (const Type type : {Type::Float32, Type::Float16, Type::BFloat16}) {
            Layer layer(from_dense({1, 1, {1.5}}), {Device::Cpu, type, {}});
            Tensor x(8, 1, type);
            x.assign({std::nanf(""), -std::nanf(""), INFINITY, -INFINITY, -1, 1 + 0x1p-7F, 1 + 0x3p-10F, 60000});
            std::vector<std::vector<float>> found;
            for (const Schedule schedule : {Schedule::Lanes, Schedule::Rows}) {
                const std::vector<Schedule> available = layer.schedules(Pass::Forward);
                if (std::count(available.begin(), available.end(), schedule) != 0) {
                    Tensor y(8, 1, type);
                    layer.force(Pass::Forward, schedule);
                    layer.forward(x, y, {{}, true});
                    found.push_back(y.values());
                }
            }
            EXPECT_THAT(found.front(), testing::Pointwise(testing::NanSensitiveFloatNear(0), found.back()));
        }
    }
}

}  // namespace
}  // namespace spillway::sparse::test
