#ifndef SPILLWAY_TEST_DICE_H
#define SPILLWAY_TEST_DICE_H

#include <random>
#include <vector>

namespace spillway::test {

/** Draws the same values from a seed with any standard library. */
class Dice {
public:
    explicit Dice(unsigned seed) : random(seed) {}

    int between(int low, int high) {
        return low + static_cast<int>(random() % static_cast<unsigned>(high - low + 1));
    }

    /** True one time in `odds`. */
    bool chance(int odds) {
        return between(1, odds) == 1;
    }

    template<typename T>
    T pick(const std::vector<T> &choices) {
        return choices[random() % choices.size()];
    }

private:
    std::mt19937 random;
};

}  // namespace spillway::test

#endif
