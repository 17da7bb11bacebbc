#include "pipelines/ragged_pipelines.h"

namespace spillway::workloads {
namespace {

using namespace Halide;

constexpr int threads = 64;
constexpr int lanes = 16;

Expr within(const Expr &index, const ImageParam &input, int dimension) {
    return clamp(index, 0, input.dim(dimension).extent() - 1);
}

/** A place within a segment. */
struct Entry {
    Expr place, segment;
};

/** The Funcs of (place, member, segment) that are read up to their segment's length, and their schedules. */
class RaggedFuncs {
public:
    RaggedFuncs(const SegmentOffsets &all, const PipelineSchedule &chosen) : segments(all), schedule(chosen) {}

    Expr length() const {
        return segments.offsets(segment + 1) - segments.offsets(segment);
    }

    /** Over a segment's places. */
    RDom each_place() const {
        RDom r(0, segments.bound, "each_place");
        r.where(r < length());
        return r;
    }

    /** Where an entry lies among those of all segments in `input`. */
    Expr index_of(const Entry &at, const ImageParam &input) const {
        return within(segments.offsets(at.segment) + at.place, input, input.dimensions() - 1);
    }

    Func define(const std::string &name, const std::function<Expr(const Entry &)> &value) {
        Func row(name);
        if (schedule.is_packed) {
            const Expr owner = clamp(segments.owners(place), 0, segments.offsets.dim(0).extent() - 2);
            row(place, member) = value({place - segments.offsets(owner), owner});
            rows.push_back(row);
            Func unpacked(name + "_of_segment");
            unpacked(place, member, segment) = row(index_of({place, segment}, segments.owners), member);
            return unpacked;
        }
        if (schedule.stops_by_hand) {
            const RDom r = each_place();
            const Expr stored = value({r.x, segment});
            row(place, member, segment) = undef(stored.type());
            row(r.x, member, segment) = stored;
        } else {
            row(place, member, segment) = value({place, segment});
        }
        rows.push_back(row);
        return row;
    }

    /** A sum over the features, which a CPU does as one vector. */
    Expr dot(int features, const std::function<Expr(const Expr &feature)> &product) const {
        const RDom each_feature(0, features, "each_feature");
        Func sums("dot");
        Expr result = sum(each_feature, product(each_feature), sums);
        if (is_on_cpu()) {
            sums.update().atomic().vectorize(each_feature);
        }
        return result;
    }

    /** Stock Halide runs a vectorized loop to its bound, so this is not for rows that stop by hand. */
    void reduce_in_vectors(Func summary, const RDom &r) const {
        if (!schedule.stops_by_hand) {
            const RVar group("group");
            const RVar within_group("within_group");
            const Var lane("lane");
            Func partial = summary.update().split(r.x, group, within_group, lanes).rfactor(within_group, lane);
            partial.compute_at(summary, member).vectorize(lane).update().reorder(lane, group).vectorize(lane);
        }
    }

    bool is_on_cpu() const {
        return schedule.kind == PipelineSchedule::RootOnCpu || schedule.kind == PipelineSchedule::FusedOnCpu;
    }

    bool is_on_gpu() const {
        return schedule.kind == PipelineSchedule::Root || schedule.kind == PipelineSchedule::Fused;
    }

    /** `output` has been given its loops, of which `owner` is the innermost over blocks or tasks. `summaries` have
     * one value for each member. */
    void place_all(const Func &output, const Var &owner, const std::vector<Func> &summaries) const {
        const bool is_root = schedule.kind == PipelineSchedule::Root || schedule.kind == PipelineSchedule::RootOnCpu;
        for (Func summary : summaries) {
            is_root ? summary.compute_root() : summary.compute_at(output, owner);
            for (Stage stage : {Stage(summary), summary.update()}) {
                if (schedule.kind == PipelineSchedule::RootOnCpu) {
                    stage.parallel(segment);
                } else if (is_on_gpu()) {
                    is_root ? stage.gpu_blocks(segment).gpu_threads(member) : stage.gpu_threads(member);
                }
            }
        }
        for (Func row : rows) {
            if (schedule.is_packed) {
                place_packed(row);
                continue;
            }
            is_root ? row.compute_root() : row.compute_at(output, owner);
            if (schedule.kind == PipelineSchedule::Fused || schedule.kind == PipelineSchedule::FusedOnCpu) {
                row.store_in(schedule.memory);
            }
            Stage stage = schedule.stops_by_hand ? row.update() : Stage(row);
            const VarOrRVar along = schedule.stops_by_hand ? VarOrRVar(row.rvars().front()) : place;
            const VarOrRVar inner("inner", along.is_rvar);
            if (is_on_gpu()) {
                stage.split(along, along, inner, threads, guard).gpu_threads(inner);
            } else if (is_on_cpu() && !schedule.stops_by_hand && !row.function().same_as(rows.front().function())) {
                stage.vectorize(along, lanes, guard);
            }
            if (is_root) {
                is_on_gpu() ? stage.gpu_blocks(member, segment) : stage.parallel(segment);
            }
        }
    }

    const Var feature{"feature"}, place{"place"}, member{"member"}, segment{"segment"};

private:
    void place_packed(Func row) const {
        const Var group("group");
        row.compute_root().split(place, group, place, threads, guard);
        if (is_on_gpu()) {
            row.gpu_blocks(group, member).gpu_threads(place);
        } else {
            row.reorder(member, group).parallel(group, lanes, guard);
            row.function().same_as(rows.front().function()) ? row : row.vectorize(place, lanes, guard);
        }
    }

    const SegmentOffsets &segments;
    const PipelineSchedule &schedule;
    std::vector<Func> rows;
};

using Lookup = std::function<Expr(const Entry &, const Expr &feature)>;

/** A block or a task has `members` of a segment's members, which is 1 or all. */
Func attend(const std::string &name, RaggedFuncs &rows, const ImageParam &queries, const Lookup &key,
            const Lookup &value, int features, int members) {
    const Var &feature = rows.feature;
    const Var &member = rows.member;
    const Var &segment = rows.segment;
    const RDom r = rows.each_place();
    Func highest("highest");
    Func total("total");
    Func mixed("mixed");
    Func attended(name);
    const Func scores = rows.define("scores", [&](const Entry &at) {
        // The inputs are below 256.
        return rows.dot(features, [&](const Expr &f) { return queries(f, member, at.segment) * key(at, f); }) /
               65536.0F;
    });
    highest(member, segment) = Float(32).min();
    highest(member, segment) = max(highest(member, segment), scores(r, member, segment));
    const Func weights = rows.define("weights", [&](const Entry &at) {
        return exp(scores(at.place, member, at.segment) - highest(member, at.segment));
    });
    total(member, segment) += weights(r, member, segment);
    mixed(feature, member, segment) += weights(r, member, segment) * value({r, segment}, feature);
    attended(feature, member, segment) = mixed(feature, member, segment) / max(total(member, segment), 1);

    attended.bound(feature, 0, features);
    if (members > 1) {
        attended.bound(member, 0, members);
    }
    if (rows.is_on_gpu()) {
        const Var lane("lane");
        attended.split(feature, feature, lane, 4).vectorize(lane);
        members > 1 ? attended.gpu_blocks(segment).gpu_threads(feature, member)
                    : attended.gpu_blocks(member, segment).gpu_threads(feature);
        mixed.compute_at(attended, feature);
    } else if (rows.is_on_cpu()) {
        attended.parallel(segment).vectorize(feature);
        mixed.compute_at(attended, member);
        rows.reduce_in_vectors(highest, r);
        rows.reduce_in_vectors(total, r);
    }
    if (rows.is_on_gpu() || rows.is_on_cpu()) {
        mixed.vectorize(feature).update().reorder(feature, r).vectorize(feature);
    }
    rows.place_all(attended, members > 1 ? segment : member, {highest, total});
    return attended;
}

}  // namespace

Func attention_over_sequences(const SegmentOffsets &sequences, const ImageParam &queries, const ImageParam &keys,
                              const ImageParam &values, int features, const PipelineSchedule &schedule) {
    RaggedFuncs rows(sequences, schedule);
    const auto from = [&](const ImageParam &input) -> Lookup {
        return [&](const Entry &at, const Expr &feature) { return input(feature, rows.index_of(at, input)); };
    };
    return attend("sequences", rows, queries, from(keys), from(values), features, 1);
}

Func attention_over_edges(const SegmentOffsets &edges, const ImageParam &neighbours, const ImageParam &queries,
                          const ImageParam &keys, const ImageParam &values, int features, int heads,
                          const PipelineSchedule &schedule) {
    RaggedFuncs rows(edges, schedule);
    const auto from = [&](const ImageParam &input) -> Lookup {
        return [&](const Entry &at, const Expr &feature) {
            return input(feature, rows.member, within(neighbours(rows.index_of(at, neighbours)), input, 2));
        };
    };
    return attend("graph", rows, queries, from(keys), from(values), features, heads);
}

Func top_of_segments(const SegmentOffsets &segments, const ImageParam &candidates, const ImageParam &queries,
                     const ImageParam &items, int features, int count, const PipelineSchedule &schedule) {
    RaggedFuncs rows(segments, schedule);
    const Var rank("rank");
    const Var &segment = rows.segment;
    // A key has its place in its low digits, so no two are equal.
    const Func keys = rows.define("keys", [&](const Entry &at) {
        const Expr item = within(candidates(rows.index_of(at, candidates)), items, 1);
        const auto product = [&](const Expr &f) { return cast<int>(queries(f, at.segment)) * items(f, item); };
        return rows.dot(features, product) * segments.bound + at.place;
    });
    RDom step(0, count, 0, segments.bound, "step");
    step.where(step.y < rows.length());
    Func best("best");
    Func top("top_k");
    // Each key that is high enough is inserted into a sorted list, from its end.
    const Expr slot = count - 1 - step.x;
    best(rank, segment) = select(rank < 0, INT32_MAX, -1);
    step.where(keys(step.y, 0, segment) > best(count - 1, segment));
    best(slot, segment) = max(best(slot, segment), min(best(slot - 1, segment), keys(step.y, 0, segment)));
    top(rank, segment) = select(best(rank, segment) < 0, -1, best(rank, segment) % segments.bound);

    top.bound(rank, 0, count);
    best.compute_at(top, segment).unroll(rank).update().unroll(step.x);
    if (rows.is_on_gpu()) {
        // One thread keeps the list in its registers.
        const Var thread("thread");
        top.gpu_blocks(segment).split(rank, thread, rank, count).gpu_threads(thread).unroll(rank);
        best.compute_at(top, thread);
    } else if (rows.is_on_cpu()) {
        top.parallel(segment);
    }
    rows.place_all(top, segment, {});
    return top;
}

}  // namespace spillway::workloads
