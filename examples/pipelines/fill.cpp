#include "pipelines/fill.h"

#include <algorithm>
#include <random>

namespace spillway::workloads {

void fill_random(halide_buffer_t &buffer, int limit) {
    const size_t count = buffer.number_of_elements();
    std::mt19937 random(static_cast<unsigned>(count));
    const auto fill = [&](auto zero) {
        using T = decltype(zero);
        if (sizeof(T) * 8 == buffer.type.bits) {
            std::generate_n(reinterpret_cast<T *>(buffer.host), count,
                            [&] { return static_cast<T>(random() % static_cast<unsigned>(limit)); });
        }
    };
    if (buffer.type.code == halide_type_float) {
        fill(float{});
    } else {
        fill(uint8_t{});
        fill(uint16_t{});
        fill(uint32_t{});
        fill(uint64_t{});
    }
    buffer.set_host_dirty();
}

}  // namespace spillway::workloads
