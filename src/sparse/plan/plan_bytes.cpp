// The memory that a choice of the planner's takes: its packed copy of W, and its scratch.

#include <algorithm>

#include "sparse/plan/costs.h"
#include "sparse/plan/gpu_costs.h"
#include "sparse/plan/planner.h"
#include "sparse/plan/scratch.h"

namespace spillway::sparse {

const PackedSize &Planner::size_of(const Format &format) {
    if (const auto known = sizes.find(format.key()); known != sizes.end()) {
        return known->second;
    }
    const PackedSize size = count_packed(pattern(), format);
    return sizes[format.key()] = size;
}

int Planner::dots_parts(const Choice &choice, int batch) {
    const Format &format = choice.format;
    return format.has_patches()
               ? gpu_dots_parts(processor, format.shape, size_of(format).dots / format.shape.ways, batch)
               : 1;
}

Scratch Planner::scratch_of(const Choice &choice, int batch, int threads) {
    const Format &format = choice.format;
    const Compaction *kept = format.tiling.compaction;
    const Work work = work_of(choice, kept != nullptr ? std::min(batch, compact_samples) : batch);
    Scratch scratch = choice.build.kernel->scratch(work, threads_worth_using(choice.cost, threads));
    scratch.other_bytes = size_of(format).dots * int64_t{sizeof(float)} * dots_parts(choice, batch);
    if (kept != nullptr) {
        // The gathered operands, and the bias.
        const auto features = static_cast<int64_t>(kept->rows.size() + kept->columns.size());
        scratch.other_bytes += features * (work.batch * bytes_of(format.type) + int64_t{sizeof(float)});
    }
    return scratch;
}

int64_t Planner::pool_bytes(const Choice &choice, int batch, int threads) {
    const Scratch scratch = scratch_of(choice, batch, threads);
    const int64_t budget = options.memory_budget;
    const int64_t allowed =
        budget > 0 ? (budget - size_of(choice.format).bytes - scratch.other_bytes) / scratch.slot_bytes : INT64_MAX;
    // A GPU's multiprocessor has room for no more than eight blocks.
    const int64_t resident = processor.is_gpu ? int64_t{processor.units} * 8 : INT64_MAX;
    return scratch.slot_bytes * std::min({scratch.slots, allowed, resident});
}

Plan Planner::describe(const Choice &choice, int batch, int threads) {
    return {choice.format.pass, choice.schedule, size_of(choice.format).bytes,
            pool_bytes(choice, batch, threads) + scratch_of(choice, batch, threads).other_bytes};
}

}  // namespace spillway::sparse
