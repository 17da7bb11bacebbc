#include "cuda/device/checks.h"

#include "cuda/device/ptx.h"

namespace spillway::test::ptx {
namespace {

/** In place of a thread: several read the byte, or stored the same value to it. */
constexpr uint16_t several = 2000;
/** Likewise: it was updated atomically. */
constexpr uint16_t atomics = 2001;

bool is_unordered(uint32_t epoch, uint16_t thread, const Moment &now) {
    return epoch >= now.launch && (epoch < now.block || (epoch == now.epoch && thread != now.thread));
}

[[noreturn]] void report_race(uint32_t epoch, const Moment &now, const std::string &other) {
    throw Fault(std::string("a race ") + (epoch < now.block ? "between blocks" : "within a block") + ", with " + other);
}

}  // namespace

void check_load(History &byte, const Moment &now) {
    if (is_unordered(byte.written, byte.writer, now) && byte.writer != several &&
        !(byte.writer == atomics && now.loads_may_meet_atomics)) {
        report_race(byte.written, now, "the store of " + describe_site(byte.site));
    }
    if (is_unordered(byte.read, byte.reader, now)) {
        byte.reader = several;
    } else {
        byte.read = now.epoch;
        byte.reader = now.thread;
    }
}

void check_store(History &byte, const Moment &now, bool changes_it, bool is_atomic, uint32_t site) {
    const bool meets_store = is_unordered(byte.written, byte.writer, now);
    if (meets_store && (is_atomic ? byte.writer != atomics : changes_it || byte.writer == atomics)) {
        report_race(byte.written, now, "the store of " + describe_site(byte.site));
    }
    if (changes_it && is_unordered(byte.read, byte.reader, now) && !(is_atomic && now.loads_may_meet_atomics)) {
        report_race(byte.read, now, "a load of the value that this replaces");
    }
    byte.written = meets_store ? byte.written : now.epoch;
    byte.writer = is_atomic ? atomics : meets_store ? several : now.thread;
    byte.site = site;
}

}  // namespace spillway::test::ptx
