#include "sparse/plan/planner.h"

#include <algorithm>
#include <set>
#include <sstream>

#include "sparse/pack/gpu_shape.h"
#include "sparse/plan/costs.h"
#include "sparse/plan/gpu_costs.h"

namespace spillway::sparse {
namespace {

constexpr int small_batch = 32;

bool divides(Block tile, int rows, int columns) {
    return rows % tile.rows == 0 && columns % tile.columns == 0;
}

int64_t stored_values(const Choice &choice) {
    return choice.census.tiles * choice.format.tiling.tile.rows * choice.format.tiling.tile.columns;
}

/** Slabs take a quarter less memory, and serve every width of strip. That is worth a tenth of a frozen layer's time. */
std::vector<Choice> favouring_short_columns(std::vector<Choice> choices) {
    for (Choice &choice : choices) {
        choice.cost *= choice.format.shape.has_short_columns() ? 0.9 : 1;
    }
    return choices;
}

}  // namespace

Planner::Planner(const Pattern &weights, const LayerOptions &chosen, const Processor &runs_on,
                 std::vector<Build> available, bool may_compact)
    : pattern([weights] { return weights; }), rows(weights.rows()), columns(weights.columns()),
      is_full(weights.nonzeros() == int64_t{rows} * columns), options(chosen), processor(runs_on),
      builds(std::move(available)) {
    if (auto found = may_compact ? find_compaction(weights, options.groups, options.block) : std::nullopt) {
        compaction = std::make_unique<Compaction>(std::move(*found));
    }
}

PlanRequest Planner::request_for(Pass pass, Type type, int batch, Layout layout) const {
    if (batch < 0) {
        throw Error("the batch can't be " + std::to_string(batch));
    }
    const bool samples_adjacent = layout == Layout::FeatureMajor || batch == 1;
    PlanRequest request{pass, type, batch, samples_adjacent ? Layout::FeatureMajor : Layout::BatchMajor,
                        samples_adjacent};
    const int64_t lanes = gpu::vector_bytes / bytes_of(type);
    if (processor.is_gpu && samples_adjacent && batch % lanes == 0) {
        request.loads = Loads::Samples;
    } else if (processor.is_gpu && !samples_adjacent && rows % lanes == 0 &&
               int64_t{columns} * options.groups % lanes == 0) {
        request.loads = Loads::Features;
    }
    return request;
}

void Planner::freeze() {
    is_frozen = true;
    chosen_before.clear();
    sizes.clear();
}

void Planner::drop_pattern(std::function<Pattern()> unpack) {
    pattern = std::move(unpack);
}

const Census &Planner::census_of(const Tiling &tiling) {
    const auto key = tiling.key();
    if (const auto known = censuses.find(key); known != censuses.end()) {
        return known->second;
    }
    const Census census = tiling.dense ? dense_census(rows, columns, tiling) : take_census(pattern(), tiling);
    return censuses[key] = census;
}

Work Planner::work_of(const Choice &choice, int batch, Layout layout) {
    const Format &format = choice.format;
    return {processor,
            format.shape,
            choice.census,
            format.partition_columns,
            batch,
            layout,
            format.type,
            format.band_height,
            [this, &format] { return size_of(format); }};
}

Choice Planner::priced(const PlanRequest &request, const Build &build, const Format &format) {
    const Schedule of_entries = format.partition_columns < INT32_MAX ? Schedule::Partitions : build.kernel->schedule;
    const Schedule schedule = format.tiling.dense              ? Schedule::Dense
                              : format.tiling.is_elementwise() ? of_entries
                                                               : Schedule::Blocks;
    Choice choice{schedule, build, format, census_of(format.tiling)};
    if (processor.is_gpu && format.band_height == 0) {
        // Few packings serve every batch, and under a budget, one does.
        const bool is_large = request.batch >= 96 || options.memory_budget > 0 || !options.allow_small_batch_copies;
        const int usual = format.shape.strip == 1 ? 1 : is_large ? large_batch : 32;
        choice.format.band_height = gpu_band_height(build.kernel->kind, work_of(choice, usual));
    }
    choice.cost = build.kernel->cost(work_of(choice, request.batch, request.layout));
    return choice;
}

/** Adds the ways to run one kernel on one tiling. */
void Planner::add_candidates(const PlanRequest &request, const Build &build, const Format &format,
                             std::vector<Choice> &found) {
    PlanRequest seen = request;
    seen.rows_in_place = request.rows_in_place && format.tiling.compaction == nullptr;
    // A GPU's slabs are always narrow enough.
    if (!build.kernel->takes(format.shape, seen) ||
        (!processor.is_gpu && census_of(format.tiling).columns >> format.shape.column_bits() != 0)) {
        return;
    }
    const Choice whole = priced(request, build, format);
    found.push_back(whole);
    if (build.kernel->partition != nullptr) {
        Format cut = format;
        cut.partition_columns = std::min(build.kernel->partition(work_of(whole, request.batch)), INT32_MAX - 1);
        found.push_back(priced(request, build, cut));
    }
}

std::vector<Choice> Planner::candidates(const PlanRequest &request) {
    const bool transposed = request.pass == Pass::GradA;
    const Kind kind = request.pass == Pass::GradW ? Kind::Dots : Kind::Product;
    std::vector<Choice> found;
    for (const Build &build : builds) {
        if (build.kernel->kind != kind || build.type != request.type) {
            continue;
        }
        const KernelShape shape = build.kernel->shape(processor, build.block);
        const Block tile_of_w = transposed ? Block{shape.tile.columns, shape.tile.rows} : shape.tile;
        if (options.groups > 1 && !divides(tile_of_w, rows / options.groups, columns)) {
            continue;
        }
        const Tiling tiling{options.groups, transposed, shape.tile, false, compaction.get()};
        Format format{request.pass, tiling, shape, INT32_MAX, processor.is_gpu, request.type, is_frozen};
        if (divides(tile_of_w, options.block.rows, options.block.columns)) {
            add_candidates(request, build, format, found);
            // Gathered operands can be what breaks a budget.
            if (compaction != nullptr && options.memory_budget > 0) {
                format.tiling.compaction = nullptr;
                add_candidates(request, build, format, found);
            }
            // So can the padding of a GPU's short bands.
            if (processor.is_gpu && kind == Kind::Product && options.memory_budget > 0) {
                Format tallest = format;
                tallest.band_height = shape.band_rows;
                add_candidates(request, build, tallest, found);
            }
        }
        if (options.allow_dense && shape.window == 0) {
            format.tiling = {options.groups, transposed, shape.tile, true};
            add_candidates(request, build, format, found);
        }
    }
    return found;
}

/** Each kernel that can read the format of a large batch, or else that of one sample, at that format's partition. */
std::vector<Choice> Planner::on_usual_formats(const PlanRequest &request, const std::vector<Choice> &unrestricted) {
    // A budget has room for one copy.
    const bool may_be_small =
        request.batch < small_batch && options.memory_budget == 0 && options.allow_small_batch_copies;
    std::vector<Choice> found;
    for (const int batch : {large_batch, may_be_small ? 1 : large_batch}) {
        const PlanRequest usual = request_for(request.pass, request.type, batch, Layout::BatchMajor);
        const std::vector<Choice> all = candidates(usual);
        const Format kept =
            cheapest(usual, is_frozen && batch == large_batch ? favouring_short_columns(all) : all).format;
        for (const Choice &choice : unrestricted) {
            Format format = choice.format;
            if (choice.build.kernel->partition != nullptr) {
                format.partition_columns = kept.partition_columns;
            }
            format.band_height = kept.band_height;
            if (format.key() == kept.key()) {
                found.push_back(priced(request, choice.build, format));
            }
        }
    }
    return found;
}

std::vector<Schedule> Planner::schedules(Pass pass, Type type) {
    std::set<Schedule> found;
    for (const Choice &choice : candidates({pass, type, 1})) {
        found.insert(choice.schedule);
    }
    return {found.begin(), found.end()};
}

Choice Planner::cheapest(const PlanRequest &request, std::vector<Choice> choices) {
    // The host has to search such a plan's input for Inf and NaN, and would have to wait for a GPU to do that.
    const auto rank = [&](const Choice &choice) {
        return std::tuple(processor.is_gpu && fills_in_zeros(choice), choice.cost, choice.format.tiling.dense);
    };
    std::stable_sort(choices.begin(), choices.end(),
                     [&](const Choice &a, const Choice &b) { return rank(a) < rank(b); });
    const int64_t budget = options.memory_budget;
    int64_t least_bytes = INT64_MAX;
    bool has_schedule = false;
    for (const Choice &choice : choices) {
        if (request.forced != Schedule::Automatic && request.forced != choice.schedule) {
            continue;
        }
        has_schedule = true;
        if (stored_values(choice) > INT32_MAX) {
            continue;
        }
        if (budget == 0) {
            return choice;
        }
        // This spares counting a dense copy, or a GPU's slabs, that would be far too large.
        const bool has_slabs = processor.is_gpu && choice.format.pass != Pass::GradW && choice.format.shape.has_panel;
        int64_t bytes = stored_values(choice) * 4 + (has_slabs ? gpu_field_bytes(work_of(choice, request.batch)) : 0);
        if (!(choice.format.tiling.dense || has_slabs) || bytes <= budget) {
            const Scratch scratch = scratch_of(choice, request.batch, 1);
            bytes = size_of(choice.format).bytes + scratch.slot_bytes + scratch.other_bytes;
        }
        if (bytes <= budget) {
            return choice;
        }
        least_bytes = std::min(least_bytes, bytes);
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
        message << " needs at least " << least_bytes << " bytes, over the memory budget of " << budget;
    }
    throw Error(message.str());
}

std::shared_ptr<const Choice> Planner::choose(const PlanRequest &request) {
    if (const auto known = chosen_before.find(request.key()); known != chosen_before.end()) {
        return known->second;
    }
    // A server may see every batch size.
    constexpr size_t most_kept = 256;
    if (chosen_before.size() >= most_kept) {
        chosen_before.clear();
    }
    const std::vector<Choice> found = candidates(request);
    const bool shares_a_copy = !options.allow_small_batch_copies && (processor.is_gpu || request.batch < small_batch) &&
                               request.forced == Schedule::Automatic;
    const Choice best = cheapest(request, is_frozen || shares_a_copy ? on_usual_formats(request, found) : found);
    return chosen_before[request.key()] = std::make_shared<const Choice>(best);
}

bool Planner::fills_in_zeros(const Choice &choice) const {
    return choice.format.tiling.dense && choice.format.pass != Pass::GradW && !is_full;
}

bool Planner::dense_is_faster(const Choice &choice, int batch) const {
    return choice.format.tiling.dense ||
           (!processor.is_gpu && dense_library_cost(processor, rows, columns, batch) < choice.cost);
}

}  // namespace spillway::sparse
