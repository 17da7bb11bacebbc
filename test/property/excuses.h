#ifndef SPILLWAY_TEST_EXCUSES_H
#define SPILLWAY_TEST_EXCUSES_H

/** \file
 * The seeds that a driver, or Halide by itself, is known to get wrong. They are not run there.
 * Any change to what a seed draws makes this list stale.
 */

#include <algorithm>
#include <string>
#include <vector>

namespace spillway::test {

/** Null if the seed has none on this driver. */
inline const char *excuse_for(unsigned seed, const std::string &driver) {
    struct Excuse {
        const char *driver;  // part of its name; empty for all
        const char *reason;
        std::vector<unsigned> seeds;
    };
    static const std::vector<Excuse> excuses = {
        {"",
         "stock Halide, run serially on the CPU, gets this sliding window wrong too",
         {1431, 103418, 103828, 104599, 200880, 500404, 700790, 701065, 701075}},
        {"", "stock Halide puts this row of lanes in Heap, and gets it wrong there too", {701113, 701838}}};
    for (const Excuse &excuse : excuses) {
        if (driver.find(excuse.driver) != std::string::npos &&
            std::count(excuse.seeds.begin(), excuse.seeds.end(), seed) != 0) {
            return excuse.reason;
        }
    }
    return nullptr;
}

}  // namespace spillway::test

#endif
