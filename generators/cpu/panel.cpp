#include "cpu/panel.h"

#include "cpu/transposition.h"

namespace spillway::sparse::stages {
namespace {

/** The last line moves back to end with the features, even to before the first. */
Expr start_of(const Expr &line, const Expr &count) {
    return min(line * line_floats, count - line_floats);
}

}  // namespace

Expr Places::sample_at(const Expr &place, const Expr &its_strip) const {
    return min(its_strip * strip + place / lanes * lanes, batch - lanes) + place % lanes;
}

Expr Places::shift_of(const Expr &sample) const {
    return clamp(sample / lanes * lanes + lanes - batch, 0, lanes - 1);
}

Panel::Panel(const std::string &name, const Operand &operand, const Processor &processor, int strip_samples,
             const Features &held, Repeats repeats)
    : places{processor.lanes, strip_samples, operand.batch}, features(held), packed(name + "_panel") {
    const int lanes = places.lanes;
    const Expr sample = places.sample_at(place, strip);
    const auto store = [&](const RDom &copy, const Expr &value) {
        const Expr within = start_of(copy.y, features.count) + copy.x;
        const Expr is_new = sample >= strip * places.strip + place / lanes * lanes;
        packed(place, unsafe_promise_clamped(within, -line_floats, features.most - 1), features.part, strip) =
            repeats == Repeats::Zeroed ? select(is_new, value, 0.0F) : value;
        return last_update_in_vectors();
    };
    const auto feature_in = [&](const RDom &copy) {
        return max(features.first + start_of(copy.y, features.count) + copy.x, 0);
    };
    packed(place, Var("feature"), features.part, strip) = Halide::undef<float>();

    // Halide simplifies no update in its specializations, so each way to copy is an update with a condition.
    const Expr copies = operand.strides.samples_adjacent && operand.batch >= lanes;
    const Expr transposes = !copies && operand.strides.features_adjacent && features.least_end >= line_floats;
    if (const std::optional<RDom> copy = lines_where(copies)) {
        store(*copy, operand.at(sample, feature_in(*copy))).reorder(lane, group, copy->x, copy->y).unroll(group);
    }
    if (const std::optional<RDom> copy = lines_where(transposes)) {
        // Rows of a batch-major array often share a cache set, so a tile takes a whole line from each.
        const Var line("line");
        const Halide::RVar each_tile("each_tile");
        const auto source = [&](const Expr &across, const Expr &along) {
            return operand.at(max(places.sample_at(group * lanes, strip) + across, 0),
                              features.first + start_of(line, features.count) + along);
        };
        Transposition tiles(name, processor, line_floats, source, {group, line, features.part, strip});
        store(*copy, tiles(place % lanes, copy->x, {place / lanes, copy->y, features.part, strip}))
            .reorder(lane, copy->x, copy->y, group)
            .unroll(copy->x)
            .rename(copy->y, each_tile);
        tiles.schedule({packed, each_tile});
    }
    if (const std::optional<RDom> copy = lines_where(!copies && !transposes)) {
        store(*copy, operand.at(max(sample, 0), feature_in(*copy))).reorder(lane, copy->x, copy->y, group);
    }
    if (features.zeros > 0) {
        const RDom zeros(0, features.zeros, "zeros");
        packed(place, unsafe_promise_clamped(features.count, 0, features.most) + zeros, features.part, strip) = 0.0F;
        last_update_in_vectors();
    }
}

std::optional<RDom> Panel::lines_where(const Expr &condition) const {
    if (Halide::Internal::is_const_zero(Halide::Internal::simplify(condition))) {
        return std::nullopt;
    }
    RDom lines(0, line_floats, 0, (features.most - 1) / line_floats + 1, "copy");
    lines.where(condition);
    return lines;
}

Halide::Stage Panel::last_update_in_vectors() {
    return packed.update(packed.num_update_definitions() - 1)
        .split(place, group, lane, places.lanes, TailStrategy::RoundUp)
        .vectorize(lane)
        .never_partition_all();
}

Expr Panel::operator()(const Expr &its_place, const Expr &its_feature, const Expr &its_part,
                       const Expr &its_strip) const {
    return packed(its_place, unsafe_promise_clamped(its_feature, 0, features.most - 1 + features.zeros), its_part,
                  its_strip);
}

void Panel::schedule(const Halide::LoopLevel &level, Halide::MemoryType scratch, Strips strips) {
    packed.compute_at(level).store_in(scratch).bound(place, 0, places.strip);
    packed.bound(packed.args()[1], -line_floats, line_floats + features.most + features.zeros);
    packed.bound_extent(features.part, 1);
    if (strips == Strips::One) {
        packed.bound_extent(strip, 1);
    }
}

}  // namespace spillway::sparse::stages
