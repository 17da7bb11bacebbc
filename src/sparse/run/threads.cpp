#include "sparse/run/threads.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include <pthread.h>
#include <sched.h>

#include <spillway/sparse/layer.h>

#include "support/fork_safe_mutex.h"

namespace spillway::sparse {
namespace {

/** A model's next pass usually comes sooner than a sleeping thread would wake. */
template<typename Condition>
bool comes_soon(Condition holds) {
    if (holds()) {
        return true;
    }
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
    while (!holds()) {
        if (std::chrono::steady_clock::now() > deadline) {
            return false;
        }
        constexpr int looks_per_yield = 256;
        for (int look = 0; look < looks_per_yield; look++) {
            if (holds()) {
                return true;
            }
        }
        std::this_thread::yield();
    }
    return true;
}

class ThreadPool {
public:
    void run(int helpers, const std::function<void()> &work) {
        Job job{work, helpers};
        std::unique_lock lock(mutex);
        hire(helpers);
        jobs.push_back(&job);
        const int to_wake = std::min(helpers, sleepers);
        open_seats += helpers;
        lock.unlock();
        for (int i = 0; i < to_wake; i++) {
            has_seats.notify_one();
        }

        work();

        // The helper that takes the last seat withdraws the job.
        if (job.seats > 0) {
            acquire(lock);
            jobs.erase(std::remove(jobs.begin(), jobs.end(), &job), jobs.end());
            open_seats -= job.seats;
            lock.unlock();
        }
        const auto is_left = [&] { return job.helping == 0; };
        if (!comes_soon(is_left)) {
            lock.lock();
            has_left.wait(lock, is_left);
        }
    }

private:
    struct Job {
        const std::function<void()> &work;
        std::atomic<int> seats;
        std::atomic<int> helping = 0;
    };

    /** The lock is held for far less time than sleeping on it takes. */
    static void acquire(std::unique_lock<std::mutex> &lock) {
        if (!comes_soon([&] { return lock.try_lock(); })) {
            lock.lock();
        }
    }

    void hire(int wanted) {
        try {
            for (; workers < wanted; workers++) {
                std::thread([this] { serve(); }).detach();
            }
        } catch (const std::system_error &) {
            return;  // the work needs no helper
        }
    }

    void serve() {
        const auto is_wanted = [&] { return open_seats > 0; };
        for (std::unique_lock lock(mutex, std::defer_lock);; lock.unlock()) {
            const bool came_soon = comes_soon(is_wanted);
            acquire(lock);
            if (!came_soon) {
                sleepers++;
                has_seats.wait(lock, is_wanted);
                sleepers--;
            }
            if (is_wanted()) {
                Job &job = *jobs.front();
                job.helping++;
                open_seats--;
                if (--job.seats == 0) {
                    jobs.erase(jobs.begin());
                }
                lock.unlock();
                job.work();
                job.helping--;  // and now the job may be gone
                acquire(lock);
                has_left.notify_all();
            }
        }
    }

    std::mutex mutex;
    std::condition_variable has_seats, has_left;
    std::vector<Job *> jobs;
    int workers = 0;
    int sleepers = 0;
    /** Idle workers watch it, so it shares its cache line with nothing. */
    alignas(128) std::atomic<int> open_seats = 0;
};

/** Never destroyed, since its threads never end. A forked child has none of them, and starts again. */
ThreadPool *&thread_pool() {
    static auto *pool = new ThreadPool;
    return pool;
}

const int pool_is_made = make_before_forks<thread_pool>();
const int child_has_its_own = pthread_atfork(nullptr, nullptr, [] { thread_pool() = new ThreadPool; });

std::atomic<int> chosen_threads{0};

int count_cores() {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : most_threads;
}

}  // namespace

void set_threads(int count) {
    if (count < 0) {
        throw Error("the number of threads can't be " + std::to_string(count));
    }
    chosen_threads = std::min(count > 0 ? count : count_cores(), most_threads);
}

int default_threads() {
    if (int unset = 0; chosen_threads == 0) {
        chosen_threads.compare_exchange_strong(unset, std::min(count_cores(), most_threads));
    }
    return chosen_threads;
}

void run_with_helpers(int helpers, const std::function<void()> &work) {
    thread_pool()->run(helpers, work);
}

}  // namespace spillway::sparse
