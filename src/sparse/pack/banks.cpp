#include "sparse/pack/banks.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "sparse/pack/gpu_shape.h"

namespace spillway::sparse {
namespace {

constexpr size_t bank_count = 4;

template<typename T>
using Four = std::array<T, bank_count>;

/** What a walk has yet to take, by bank. */
struct Untaken {
    Four<Walk> steps;
    size_t count = 0;
};

/** A different bank for each walk. No order can take fewer turns than the fullest bank has steps, so the fuller a bank
 * is, the more it matters that a walk with a step there gets it. */
Four<size_t> assign_banks(const Four<Untaken> &left, size_t steps_left) {
    Four<Four<size_t>> worth{};
    for (size_t bank = 0; bank < bank_count; bank++) {
        size_t fullness = 0;
        for (const Untaken &walk : left) {
            fullness += walk.steps[bank].size();
        }
        for (size_t walk = 0; walk < bank_count; walk++) {
            const size_t own = left[walk].steps[bank].size();
            const size_t urgency = left[walk].count == steps_left ? 8 * steps_left : 0;
            worth[walk][bank] = own > 0 ? urgency + 8 * fullness + own : 0;
        }
    }
    Four<size_t> banks = {0, 1, 2, 3};
    Four<size_t> best = banks;
    size_t most = 0;
    do {
        const size_t total = worth[0][banks[0]] + worth[1][banks[1]] + worth[2][banks[2]] + worth[3][banks[3]];
        best = total > most ? banks : best;
        most = std::max(most, total);
    } while (std::next_permutation(banks.begin(), banks.end()));
    return best;
}

void order_together(const Four<Walk *> &walks, int32_t first_zero) {
    Four<Untaken> left;
    for (size_t walk = 0; walk < bank_count; walk++) {
        for (const WalkStep &step : *walks[walk]) {
            if (step.tile >= 0) {
                left[walk].steps[static_cast<size_t>(step.column) % bank_count].push_back(step);
                left[walk].count++;
            }
        }
    }
    const size_t steps = walks.front()->size();
    for (size_t step = 0; step < steps; step++) {
        const Four<size_t> banks = assign_banks(left, steps - step);
        for (size_t walk = 0; walk < bank_count; walk++) {
            Untaken &own = left[walk];
            Walk *from = &own.steps[banks[walk]];
            if (from->empty() && own.count < steps - step) {
                (*walks[walk])[step] = {first_zero + static_cast<int32_t>(banks[walk]), -1};
                continue;
            }
            if (from->empty()) {
                from = std::max_element(own.steps.begin(), own.steps.end(),
                                        [](const Walk &a, const Walk &b) { return a.size() < b.size(); });
            }
            (*walks[walk])[step] = from->back();
            from->pop_back();
            own.count--;
        }
    }
}

}  // namespace

void avoid_bank_conflicts(std::vector<Walk> &walks, int32_t first_zero) {
    for (size_t eight = 0; eight < walks.size(); eight += gpu::vector_banks) {
        for (const size_t first : {eight, eight + 1}) {
            order_together({&walks[first], &walks[first + 2], &walks[first + 4], &walks[first + 6]}, first_zero);
        }
    }
}

}  // namespace spillway::sparse
