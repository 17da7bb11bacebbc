#include "cuda/device/checks.h"

#include "cuda/device/ptx.h"

namespace spillway::test::ptx {
namespace {

/** In place of a thread: several read the byte, or stored the same value to it. */
constexpr uint32_t several = 2047;

bool is_unordered(uint32_t epoch, uint32_t thread, const Moment &now) {
    return epoch >= now.launch && (epoch < now.block || (epoch == now.epoch && thread != now.thread));
}

[[noreturn]] void report_race(uint32_t epoch, const Moment &now, const std::string &other) {
    throw Fault(std::string("a race ") + (epoch < now.block ? "between blocks" : "within a block") + ", with " + other);
}

}  // namespace

void check_load(History &byte, const Moment &now, bool is_non_coherent) {
    if (is_non_coherent && byte.written >= now.launch) {
        throw Fault("a non-coherent load of what this launch stored, at " + describe_site(byte.site));
    }
    const bool is_harmless = byte.was_atomic != 0 ? now.loads_may_meet_atomics : byte.writer == several;
    if (is_unordered(byte.written, byte.writer, now) && !is_harmless) {
        report_race(byte.written, now, "the store of " + describe_site(byte.site));
    }
    byte.was_read_non_coherently = is_non_coherent || (byte.read >= now.launch && byte.was_read_non_coherently != 0);
    if (is_unordered(byte.read, byte.reader, now)) {
        byte.reader = several;
    } else {
        byte.read = now.epoch;
        byte.reader = now.thread & several;
    }
}

void check_store(History &byte, const Moment &now, bool changes_it, bool is_atomic, uint32_t site) {
    const bool meets_store = is_unordered(byte.written, byte.writer, now);
    if (byte.read >= now.launch && byte.was_read_non_coherently != 0) {
        throw Fault("a store to what this launch loaded non-coherently");
    }
    if (meets_store && (is_atomic != (byte.was_atomic != 0) || (changes_it && !is_atomic))) {
        report_race(byte.written, now, "the store of " + describe_site(byte.site));
    }
    if (changes_it && is_unordered(byte.read, byte.reader, now) && !(is_atomic && now.loads_may_meet_atomics)) {
        report_race(byte.read, now, "a load of the value that this replaces");
    }
    byte.written = meets_store ? byte.written : now.epoch;
    byte.writer = (meets_store ? several : now.thread) & several;
    byte.was_atomic = is_atomic;
    byte.site = site;
}

}  // namespace spillway::test::ptx
