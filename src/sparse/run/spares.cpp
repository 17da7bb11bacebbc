#include "sparse/run/spares.h"

#include "sparse/run/gpus.h"
#include "sparse/run/threads.h"

namespace spillway::sparse {
namespace {

ForkSafeMutex sharing_spares;

}  // namespace

std::shared_ptr<Spares> Spares::shared() {
    const std::lock_guard lock(sharing_spares);
    static auto *const latest = new std::weak_ptr<Spares>;
    std::shared_ptr<Spares> spares = latest->lock();
    if (!spares) {
        *latest = spares = std::make_shared<Spares>();
    }
    return spares;
}

Spares::~Spares() {
    idle.clear();
    release_idle_cuda_memory();
}

Spares::Loan::Loan(Spares &from, const Call &call, int64_t bytes) : spares(from) {
    const auto bytes_in = [](const auto &spare) { return spare.second->span_bytes; };
    {
        // The smallest that is enough, or else one that is not, which a larger one replaces.
        const std::lock_guard lock(spares.mutex);
        auto best = spares.idle.end();
        for (auto each = spares.idle.begin(); each != spares.idle.end(); ++each) {
            if (each->first == call.queue && (best == spares.idle.end() || bytes_in(*best) < bytes ||
                                              (bytes <= bytes_in(*each) && bytes_in(*each) < bytes_in(*best)))) {
                best = each;
            }
        }
        if (best != spares.idle.end()) {
            held.splice(held.begin(), spares.idle, best);
        }
    }
    if (held.empty() || bytes_in(held.front()) < bytes) {
        constexpr int step_floats = 32;
        held.clear();
        const auto lines =
            static_cast<int>(packed_size(divide_up(std::max<int64_t>(bytes, 1), 4 * int64_t{step_floats})));
        held.emplace_back(call.queue, std::make_unique<Storage>(dense(halide_type_of<float>(), {step_floats, lines})));
    }
    memory = held.front().second->to_write(call.queue, Write::Replace);
}

Spares::Loan::~Loan() {
    const std::lock_guard lock(spares.mutex);
    spares.idle.splice(spares.idle.begin(), held);
    // A program may make a stream for each request.
    if (spares.idle.size() > most_threads) {
        held.splice(held.begin(), spares.idle, std::prev(spares.idle.end()));
    }
}

void Spares::with_pool(const Call &call, int64_t budgeted_bytes, const std::function<void()> &run) {
    std::optional<Workspace> workspace = call.workspace();
    if (call.is_query || (!workspace && budgeted_bytes == 0)) {
        run();
        return;
    }
    std::optional<Loan> loan;
    if (!workspace) {
        Argument &memory = loan.emplace(*this, call, budgeted_bytes).memory;
        const Gpu *gpu = call.queue.gpu;
        workspace = gpu != nullptr ? Workspace{nullptr, 0, gpu->handle_of(*memory.get()), budgeted_bytes}
                                   : Workspace{memory.buffer.host, budgeted_bytes};
    }
    with_workspace(*workspace, [&] {
        run();
        return 0;
    });
}

}  // namespace spillway::sparse
