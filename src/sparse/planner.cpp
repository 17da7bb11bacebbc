#include "sparse/planner.h"

#include <algorithm>
#include <set>
#include <sstream>

#include "sparse/packed.h"

namespace spillway::sparse {
namespace {

bool divides(Block tile, int rows, int columns) {
    return rows % tile.rows == 0 && columns % tile.columns == 0;
}

bool takes_operands(const Tuning &tuning, const Processor &processor, const Request &request) {
    if (tuning.variant == Variant::Direct) {
        // Dots can't overlap their last strip with the one before: a zero would turn dY's Inf into NaN.
        const int strip = tuning.shape.strip;
        return request.rows_side == Layout::FeatureMajor &&
               (request.pass == Pass::GradW ? request.batch % strip == 0 : request.batch >= strip);
    }
    const bool stores_quads = tuning.variant != Variant::Warps || request.rows_side == Layout::FeatureMajor;
    return !processor.is_gpu || !needs_quads(tuning.variant) || (request.has_quads && stores_quads);
}

int64_t stored_values(const Choice &choice) {
    return choice.census.tiles * choice.tiling.tile.rows * choice.tiling.tile.columns;
}

}  // namespace

Planner::Planner(const Pattern &weights, const LayerOptions &chosen, BackEnd device)
    : pattern(weights), options(chosen), back_end(device), processor(processor_of(device)) {}

const Census &Planner::census_of(const Tiling &tiling) {
    const auto key = std::tuple(tiling.transposed, tiling.tile.rows, tiling.tile.columns, tiling.dense);
    const auto known = censuses.find(key);
    return known != censuses.end() ? known->second : censuses.emplace(key, take_census(pattern, tiling)).first->second;
}

/** Adds the ways to run one kernel on one tiling. */
void Planner::add_candidates(const Request &request, Choice choice, std::vector<Choice> &found) {
    Tuning &tuning = choice.tuning;
    const bool is_dots = request.pass == Pass::GradW;
    choice.census = census_of(choice.tiling);
    const auto add = [&](Schedule elementwise) {
        const bool is_tiled = choice.tiling.tile.rows > 1 || choice.tiling.tile.columns > 1;
        choice.schedule = choice.tiling.dense ? Schedule::Dense : is_tiled ? Schedule::Blocks : elementwise;
        choice.cost =
            (is_dots ? dots_cost : product_cost)(processor, tuning, choice.census, request.batch, request.layout);
        found.push_back(choice);
    };
    if (tuning.variant == Variant::Lanes || tuning.variant == Variant::Staged) {
        add(tuning.variant == Variant::Lanes ? Schedule::Lanes : Schedule::Panels);
    } else if (processor.is_gpu) {
        add(is_by_warps(tuning.variant) ? Schedule::Warps : Schedule::Rows);
    } else {
        add(Schedule::Rows);
        tuning.partition_columns =
            is_dots ? dots_partition(tuning.shape) : product_partition(choice.census, tuning.shape);
        add(Schedule::Partitions);
    }
}

std::vector<Choice> Planner::candidates(const Request &request) {
    const bool is_dots = request.pass == Pass::GradW;
    const bool transposed = request.pass == Pass::GradA;
    std::vector<Choice> found;
    for (const Kernel *kernel : find_kernels(is_dots ? Kind::Dots : Kind::Product, back_end, options.type)) {
        Choice choice;
        choice.pass = request.pass;
        choice.kernel = kernel;
        choice.tuning.variant = kernel->variant;
        choice.tuning.shape =
            (is_dots ? dots_shape : product_shape)(processor, kernel->variant, tile_of(kernel->block, kernel->variant));
        const Block tile = choice.tuning.shape.tile;
        const Block tile_of_w = transposed ? Block{tile.columns, tile.rows} : tile;
        const bool spans_groups =
            options.groups > 1 && !divides(tile_of_w, pattern.rows() / options.groups, pattern.columns());
        const int64_t columns = transposed ? pattern.rows() : int64_t{pattern.columns()} * options.groups;
        if (spans_groups || columns >> choice.tuning.shape.column_bits() != 0 ||
            !takes_operands(choice.tuning, processor, request)) {
            continue;
        }
        choice.tiling = {options.groups, transposed, tile, false};
        if (divides(tile_of_w, options.block.rows, options.block.columns)) {
            add_candidates(request, choice, found);
        }
        if (options.allow_dense) {
            choice.tiling.dense = true;
            add_candidates(request, choice, found);
        }
    }
    std::stable_sort(found.begin(), found.end(), [](const Choice &a, const Choice &b) {
        return std::tie(a.cost, a.tiling.dense) < std::tie(b.cost, b.tiling.dense);
    });
    return found;
}

std::vector<Schedule> Planner::schedules(Pass pass) {
    std::set<Schedule> found;
    for (const Choice &choice : candidates({pass, 1})) {
        found.insert(choice.schedule);
    }
    return {found.begin(), found.end()};
}

int64_t Planner::packed_bytes(const Choice &choice) {
    const auto known = sizes.find(choice.packing());
    if (known != sizes.end()) {
        return known->second;
    }
    return sizes[choice.packing()] = count_packed_bytes(pattern, choice);
}

bool Planner::fits(const Choice &choice, int batch) {
    const int64_t budget = options.memory_budget;
    // The first two tests spare counting a dense copy that is far too large.
    return stored_values(choice) <= INT32_MAX &&
           (budget == 0 || (stored_values(choice) * 4 <= budget &&
                            packed_bytes(choice) + scratch_of(choice, batch).slot_bytes <= budget));
}

Choice Planner::choose(const Request &request) {
    const auto key =
        std::tuple(request.pass, request.batch, request.layout, request.rows_side, request.has_quads, request.forced);
    if (const auto known = choices.find(key); known != choices.end()) {
        return known->second;
    }
    constexpr size_t most_kept = 1024;
    if (choices.size() == most_kept) {
        choices.clear();
    }
    int64_t least_bytes = INT64_MAX;
    bool has_schedule = false;
    for (const Choice &choice : candidates(request)) {
        if (request.forced != Schedule::Automatic && request.forced != choice.schedule) {
            continue;
        }
        has_schedule = true;
        if (fits(choice, request.batch)) {
            return choices[key] = choice;
        }
        if (stored_values(choice) <= INT32_MAX) {
            const int64_t packed = choice.tiling.dense ? stored_values(choice) * 4 : packed_bytes(choice);
            least_bytes = std::min(least_bytes, packed + scratch_of(choice, request.batch).slot_bytes);
        }
    }
    std::ostringstream message;
    message << request.pass;
    if (request.forced != Schedule::Automatic) {
        message << ", forced to " << request.forced << ",";
    }
    if (!has_schedule) {
        message << " has no such schedule for these operands";
    } else if (least_bytes == INT64_MAX) {
        message << " would pack W into more than 2147483647 values";
    } else {
        message << " needs at least " << std::max(least_bytes, options.memory_budget + 1)
                << " bytes, over the memory budget of " << options.memory_budget;
    }
    throw Error(message.str());
}

Plan Planner::describe(const Choice &choice, int batch) {
    const Scratch scratch = scratch_of(choice, batch);
    Plan plan{choice.pass, choice.schedule, packed_bytes(choice), 0};
    const int64_t allowed =
        options.memory_budget > 0 ? (options.memory_budget - plan.packed_bytes) / scratch.slot_bytes : INT64_MAX;
    plan.scratch_bytes = scratch.slot_bytes * std::min(scratch.slots, allowed);
    return plan;
}

}  // namespace spillway::sparse
