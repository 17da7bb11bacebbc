#ifndef SPILLWAY_SPARSE_PLAN_PLANNER_H
#define SPILLWAY_SPARSE_PLAN_PLANNER_H

#include <map>

#include <spillway/sparse/layer.h>

#include "sparse/plan/kernel.h"

namespace spillway::sparse {

/** How a pass is to run. */
struct Choice {
    Schedule schedule = Schedule::Automatic;
    Build build;
    Format format;
    Census census;
    double cost = 0;
};

/** Chooses how each pass runs on one pattern. One thread at a time may use it. */
class Planner {
public:
    /** Chooses among `available`, which run on `runs_on`. */
    Planner(const Pattern &weights, const LayerOptions &chosen, const Processor &runs_on, std::vector<Build> available,
            bool may_compact);

    /** The cheapest that fits the budget. Throws if none does. */
    std::shared_ptr<const Choice> choose(const PlanRequest &request);

    /** These count the packed bytes, which takes a walk of the pattern. The second is the part of the scratch that
     * is the kernel's pool. */
    // @{
    Plan describe(const Choice &choice, int batch, int threads);
    int64_t pool_bytes(const Choice &choice, int batch, int threads);
    // @}

    /** For tensors of that layout that the library made. */
    PlanRequest request_for(Pass pass, Type type, int batch, Layout layout) const;

    /** How many parts a GPU's gradW cuts the batch into. */
    int dots_parts(const Choice &choice, int batch);

    /** Whether a product multiplies by zeros that only a dense plan has, which would spread Inf and NaN. */
    bool fills_in_zeros(const Choice &choice) const;

    bool dense_is_faster(const Choice &choice, int batch) const;

    std::vector<Schedule> schedules(Pass pass, Type type);

    /** From now on, each type has only two formats: that of a large batch, and for batches under 32, that of one
     * sample too. */
    void freeze();

    /** Lets go of the pattern, which `unpack` gives back in the rare case that it is needed. */
    void drop_pattern(std::function<Pattern()> unpack);

    /** What `freeze` takes for a large batch. */
    static constexpr int large_batch = 256;

private:
    std::vector<Choice> candidates(const PlanRequest &request);
    void add_candidates(const PlanRequest &request, const Build &build, const Format &format,
                        std::vector<Choice> &found);
    Choice priced(const PlanRequest &request, const Build &build, const Format &format);
    std::vector<Choice> on_usual_formats(const PlanRequest &request, const std::vector<Choice> &unrestricted);
    Choice cheapest(const PlanRequest &request, std::vector<Choice> choices);
    Work work_of(const Choice &choice, int batch, Layout layout = Layout::BatchMajor);
    Scratch scratch_of(const Choice &choice, int batch, int threads);
    const Census &census_of(const Tiling &tiling);
    const PackedSize &size_of(const Format &format);

    std::function<Pattern()> pattern;
    int rows, columns;
    bool is_full;
    LayerOptions options;
    Processor processor;
    std::vector<Build> builds;
    std::unique_ptr<const Compaction> compaction;
    bool is_frozen = false;
    std::map<decltype(PlanRequest().key()), std::shared_ptr<const Choice>> chosen_before;
    std::map<decltype(Tiling().key()), Census> censuses;
    std::map<FormatKey, PackedSize> sizes;
};

}  // namespace spillway::sparse

#endif
