#include "bench/peers/dense_limits.h"
#include "support/timing.h"

namespace spillway::bench {

double fma_peak() {
#ifdef __AVX512F__
    constexpr int lanes = 16;
#else
    constexpr int lanes = 8;
#endif
    using Vector = float __attribute__((vector_size(lanes * sizeof(float))));
    constexpr int chains = 12;
    constexpr int steps = 200000;
    volatile float unknown = 0.5F;
    const auto run = [&] {
        const Vector factor = Vector{} + unknown;
        std::array<Vector, chains> sums;
        for (Vector &sum : sums) {
            sum = Vector{} + unknown;
        }
        for (int step = 0; step < steps; step++) {
#pragma GCC unroll 12
            for (Vector &sum : sums) {
                sum = sum * factor + factor;
            }
        }
        Vector total{};
        for (const Vector &sum : sums) {
            total += sum;
        }
        for (int lane = 0; lane < lanes; lane++) {
            unknown = std::min(total[lane], 0.5F);
        }
    };
    // A few seconds in all, to outlast a spell in which another machine slows the core.
    return 2e-9 * lanes * chains * steps / best_times({run}, 2).front();
}

}  // namespace spillway::bench
