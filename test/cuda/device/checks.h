#ifndef SPILLWAY_TEST_CUDA_CHECKS_H
#define SPILLWAY_TEST_CUDA_CHECKS_H

/** \file
 * Races, found from what each byte remembers of its last accesses. Blocks run one after another, and an
 * epoch begins with each block and at each barrier. So two accesses of one launch are ordered only if one
 * thread made both, or one block made them in different epochs.
 */

#include <cstdint>

namespace spillway::test::ptx {

/** All zeros until the byte is first used. */
struct History {
    uint32_t written;  // an epoch
    uint32_t read;
    uint32_t site;    // of the store
    uint16_t writer;  // a thread
    uint16_t reader;
};

/** Who accesses a byte, and when. */
struct Moment {
    uint32_t launch = 0;  // the first epoch of each
    uint32_t block = 0;
    uint32_t epoch = 0;
    uint16_t thread = 0;
    /** A loop around a compare-and-swap starts with a plain load, whose race is harmless. */
    bool loads_may_meet_atomics = false;
};

/** Each throws Fault, or else adds the access to the history. */
// @{
void check_load(History &byte, const Moment &now);
/** A store that changes nothing races with nothing: tiles that overlap make such stores. */
void check_store(History &byte, const Moment &now, bool changes_it, bool is_atomic, uint32_t site);
// @}

}  // namespace spillway::test::ptx

#endif
