#ifndef SPILLWAY_TUNE_H
#define SPILLWAY_TUNE_H

/** \file
 * Measures the choices that are made at each launch and change no value: a pool's slots, how much stays in shared
 * memory, and the threads of a block that strides. Needs no libHalide: link Spillway::Runtime.
 */

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace spillway {

/** The fastest choices for one kernel or parallel loop, on one device, over a range of sizes. */
struct TunedLaunch {
    struct Range {
        int64_t least = 0;
        int64_t most = 0;
    };

    std::string name;
    std::string device;
    /** A hash of the launch's code. Renaming Funcs and Vars does not change it. */
    uint64_t fingerprint = 0;
    Range blocks;  // or tasks
    /** The bytes of all the Funcs that Spillway places for one block or task. */
    Range block_bytes;

    /** The choices. Each is 0 where the usual rule was as fast. The pipeline's Options still limit them. */
    // @{
    int64_t slots = 0;
    int64_t shared_limit = 0;
    int64_t threads = 0;
    // @}

    /** The time of its launches in one call, with those choices and with the usual ones. */
    double seconds = 0;
    double untuned_seconds = 0;

    /** Whether this entry applies to a launch with this device, fingerprint and size. */
    bool covers(const std::string &on_device, uint64_t code, int64_t block_count, int64_t bytes) const;
    /** The choices in words, such as "8 slots and 256 threads". */
    std::string choices() const;
};

struct Tuning {
    std::vector<TunedLaunch> launches;

    std::string table() const;
    std::string json() const;
    /** Replaces the file whole, or throws std::runtime_error. */
    void save(const std::string &path) const;
    /** A file that is missing, damaged or of another version gives an empty Tuning, and a warning on standard error. */
    static Tuning load(const std::string &path);
};

/** Told after each call how many there have been, and how many choices are still being compared. */
using TuneProgress = std::function<void(int calls, int candidates)>;

/** Runs `call` again and again, and times each launch of the pipelines that it starts on this thread, under each
 * choice. The fastest are returned, and are used from then on by the whole process. `call` must do the same work each
 * time, and return 0; otherwise this throws std::runtime_error, and nothing changes. */
Tuning tune(const std::function<int()> &call, const TuneProgress &progress = {});

/** Replaces the whole Tuning that the process uses. A launch that has an entry only for other code, or for another
 * device, keeps the usual rules, with a warning on standard error. */
void use_tuning(const Tuning &tuning);

/** The Tuning that the process uses now. */
Tuning current_tuning();

}  // namespace spillway
#pragma GCC visibility pop

#endif
