#ifndef SPILLWAY_SPARSE_PLANNER_H
#define SPILLWAY_SPARSE_PLANNER_H

#include <map>
#include <tuple>

#include "sparse/costs.h"
#include "sparse/kernels.h"
#include "sparse/tiles.h"

namespace spillway::sparse {

/** With the planner's own pattern, options and back end, everything that a choice depends on. The
 * thread count is not among it, so that it can't change the order of a sum. */
struct Request {
    Pass pass = Pass::Forward;
    int batch = 0;
    Layout layout = Layout::BatchMajor;
    /** Of the tensor whose features are the matrix's rows: a product's result, or gradW's dY. A GPU takes it for
     * feature-major only if its fours are aligned too. */
    Layout rows_side = Layout::BatchMajor;
    /** The inputs' samples are adjacent, in whole and aligned fours. */
    bool has_quads = false;
    Schedule forced = Schedule::Automatic;
};

struct Choice {
    Pass pass = Pass::Forward;
    Schedule schedule = Schedule::Automatic;
    const Kernel *kernel = nullptr;
    Tiling tiling;
    Tuning tuning;
    Census census;
    double cost = 0;

    /** Equal for choices that can share a packed copy. */
    auto packing() const {
        return std::tuple(pass, tiling.dense, tiling.tile.rows, tiling.tile.columns, tuning.shape.ways,
                          tuning.shape.band_rows, tuning.partition_columns, tuning.shape.columns_per_word,
                          chunk::fields(tuning.shape), pass != Pass::GradW && tuning.variant == Variant::Direct);
    }
};

using PackingKey = decltype(Choice().packing());

/** Chooses how each pass runs on one pattern. */
class Planner {
public:
    Planner(const Pattern &weights, const LayerOptions &chosen, BackEnd device);

    /** The cheapest that fits the budget. Throws if none does. */
    Choice choose(const Request &request);

    /** Counts the packed bytes, which takes a walk of the pattern. */
    Plan describe(const Choice &choice, int batch);

    std::vector<Schedule> schedules(Pass pass);

private:
    std::vector<Choice> candidates(const Request &request);
    void add_candidates(const Request &request, Choice choice, std::vector<Choice> &found);
    const Census &census_of(const Tiling &tiling);
    int64_t packed_bytes(const Choice &choice);
    bool fits(const Choice &choice, int batch);

    Pattern pattern;
    LayerOptions options;
    BackEnd back_end;
    Processor processor;
    std::map<std::tuple<Pass, int, Layout, Layout, bool, Schedule>, Choice> choices;
    std::map<std::tuple<bool, int, int, bool>, Census> censuses;
    std::map<PackingKey, int64_t> sizes;
};

}  // namespace spillway::sparse

#endif
