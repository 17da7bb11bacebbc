#ifndef SPILLWAY_SUPPORT_FORK_SAFE_MUTEX_H
#define SPILLWAY_SUPPORT_FORK_SAFE_MUTEX_H

#include <mutex>
#include <new>
#include <shared_mutex>

#include <pthread.h>

namespace spillway {

/** A fork waits until no thread holds one of these, since the child would never see it released. So nothing that
 * holds one may fork, or run a caller's code that might. */
class ForkSafeMutex {
public:
    void lock() {
        if (held++ == 0) {
            gate().lock_shared();
        }
        mutex.lock();
    }

    void unlock() {
        mutex.unlock();
        if (--held == 0) {
            gate().unlock_shared();
        }
    }

private:
    /** Each library has its own, and never destroys it. */
    static std::shared_mutex &gate() {
        static auto *const instance = new std::shared_mutex;
        return *instance;
    }

    // The child's thread is not the one that locked the gate, so it can't unlock it.
    static inline const int fork_handlers =
        pthread_atfork([] { gate().lock(); }, [] { gate().unlock(); }, [] { new (&gate()) std::shared_mutex; });
    static inline thread_local int held = 0;
    std::mutex mutex;
};

/** For a function with a static variable. A child that was forked while another thread made it would wait forever. */
template<auto &Function>
int make_before_forks() {
    return pthread_atfork([] { Function(); }, nullptr, nullptr);
}

}  // namespace spillway

#endif
