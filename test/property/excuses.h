#ifndef SPILLWAY_TEST_EXCUSES_H
#define SPILLWAY_TEST_EXCUSES_H

/** \file
 * The seeds that a driver is known to get wrong through a fault of its own. They are not run on it.
 * Any change to what a seed draws makes this list stale.
 */

#include <algorithm>
#include <string>
#include <vector>

namespace spillway::test {

/** Null if the seed has none on this driver. */
inline const char *excuse_for(unsigned seed, const std::string &driver) {
    struct Excuse {
        const char *driver;
        const char *reason;
        std::vector<unsigned> seeds;
    };
    static const std::vector<Excuse> excuses = {};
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
