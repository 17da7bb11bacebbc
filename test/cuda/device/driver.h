#ifndef SPILLWAY_TEST_CUDA_DRIVER_H
#define SPILLWAY_TEST_CUDA_DRIVER_H

/** \file
 * The state behind the driver's API. Work runs as soon as it is enqueued, but each stream keeps a clock of
 * what it has waited for, so using one allocation on two streams in no order is a fault all the same.
 */

#include <algorithm>
#include <list>
#include <mutex>
#include <optional>
#include <thread>

#include "cuda/device/api.h"
#include "cuda/device/execution.h"

namespace spillway::test::ptx {

/** How many operations of each stream, by its id, are known to have ended. */
using Clock = std::map<uint64_t, uint64_t>;

struct Operation {
    std::string name;
    std::function<void(Touched &)> run;
};

struct Graph {
    std::vector<Operation> operations;
    std::vector<std::shared_ptr<void>> user_objects;
};

struct Capture {
    uint64_t id;
    int mode;
    std::thread::id thread;
    Graph *graph;
};

struct Stream {
    uint64_t id;
    const void *context;
    bool is_blocking;
    Clock clock = {};
    std::optional<Capture> capture = {};
};

struct Context {
    uint64_t id;
    Stream legacy;
    std::map<uint64_t, Stream> per_thread = {};
    /** All of its work, and that of its blocking streams, which the legacy stream waits for. */
    Clock all_work = {}, blocking_work = {};
};

/** The objects behind one kind of handle. Like a real driver, it gives a dead one's address to the next. */
template<typename Object>
class Handles {
public:
    explicit Handles(const char *kind_name) : kind(kind_name) {}

    Object *add(Object object) {
        const auto dead = std::find(slots.begin(), slots.end(), std::nullopt);
        return &(dead != slots.end() ? *dead : slots.emplace_back()).emplace(std::move(object));
    }

    Object &at(const void *handle) {
        return *slot_of(handle);
    }

    void remove(const void *handle) {
        slot_of(handle).reset();
    }

    template<typename Predicate>
    void remove_if(Predicate chosen) {
        for (std::optional<Object> &slot : slots) {
            if (slot && chosen(*slot)) {
                slot.reset();
            }
        }
    }

private:
    std::optional<Object> &slot_of(const void *handle) {
        const auto found =
            std::find_if(slots.begin(), slots.end(), [&](const auto &slot) { return slot && &*slot == handle; });
        return found != slots.end() ? *found : throw Fault(std::string("the ") + kind + " is destroyed, or never was");
    }

    const char *kind;
    std::list<std::optional<Object>> slots;
};

struct Function {
    std::shared_ptr<const Module> module;
    const Kernel *kernel;
    const void *context;
    int register_cap;
    int64_t max_shared_bytes;
};

struct LoadedModule {
    const void *context;
    std::map<std::string, Function *> functions;
};

struct Driver {
    std::mutex mutex;
    Interpreter control;
    GlobalMemory memory;
    std::map<const void *, uint64_t> mapped;  // the device's address of the host's memory
    Handles<Context> contexts{"context"};
    Handles<Stream> streams{"stream"};
    Handles<Clock> events{"event"};
    Handles<LoadedModule> modules{"module"};
    Handles<Function> functions{"function"};
    Handles<Graph> graphs{"graph"};
    Handles<std::shared_ptr<void>> user_objects{"user object"};
    std::list<const Stream *> capturing;
    Clock host;  // what any thread has waited for
    uint64_t ids = 0;
};

Driver &driver();

/** Runs an entry point under the driver's lock. It throws Fault, and may return an error that is no fault. */
int enter(const char *name, const std::function<int()> &body);

Context &current_context();

void join(Clock &clock, const Clock &other);
/** Runs the operation, or adds it to the graph that the stream is capturing. */
void enqueue(void *stream, const Operation &operation);
void synchronize(void *stream);
/** Faults unless the host has waited for all work on it. */
void check_idle(const Allocation &allocation);
/** For a call that the driver forbids while a capture is under way, unless this thread's mode allows it. */
void check_no_capture_forbids();

}  // namespace spillway::test::ptx

#endif
