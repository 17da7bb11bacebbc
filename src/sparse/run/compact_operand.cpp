#include "sparse/run/compact_operand.h"

#include "sparse/plan/costs.h"

namespace spillway::sparse {
namespace {

template<typename Value>
struct Elements {
    const Argument &array;

    Value &operator()(int64_t sample, int64_t feature) const {
        return reinterpret_cast<Value *>(
            array.buffer.host)[sample * array.dim[0].stride + feature * array.dim[1].stride];
    }
};

/** Calls `visit` with a value of the array's width, whose bits are all that a copy needs. */
template<typename Visit>
void with_width(const Argument &array, Visit visit) {
    array.buffer.type.bits == 32 ? visit(uint32_t{}) : visit(uint16_t{});
}

bool has_adjacent_samples(const Argument &array) {
    return array.dim[0].stride < array.dim[1].stride || array.dim[0].extent == 1;
}

/** Visits each of the array's samples and so many features, in the order of its memory. */
template<typename Visit>
void for_each_element(const LayerCall &call, const Argument &array, int64_t features, Visit visit) {
    const int samples = array.dim[0].extent;
    const int tasks = threads_worth_using(static_cast<double>(features) * samples / 4, call.threads);
    call.in_parallel(tasks, tasks, [&](int task) {
        const int64_t first = features * task / tasks;
        const int64_t end = features * (task + 1) / tasks;
        if (has_adjacent_samples(array) && samples > 1) {
            for (int64_t feature = first; feature < end; feature++) {
                for (int sample = 0; sample < samples; sample++) {
                    visit(sample, feature);
                }
            }
            return;
        }
        for (int sample = 0; sample < samples; sample++) {
            for (int64_t feature = first; feature < end; feature++) {
                visit(sample, feature);
            }
        }
    });
}

}  // namespace

CompactOperand::CompactOperand(const LayerCall &its_call, const Argument &operand, const std::vector<int32_t> &features)
    : call(its_call), whole(operand), kept(features) {
    if (!kept.empty()) {
        const int64_t samples = std::min(whole.dim[0].extent, compact_samples);
        loan.emplace(call, samples * static_cast<int64_t>(kept.size()) * whole.buffer.type.bytes());
    }
}

Argument CompactOperand::of_whole(int first) const {
    return whole.cropped(0, first, std::min(whole.dim[0].extent - first, compact_samples));
}

Argument CompactOperand::slice(int first) const {
    Argument part = of_whole(first);
    if (loan) {
        const int samples = part.dim[0].extent;
        const auto features = static_cast<int>(kept.size());
        const bool is_feature_major = has_adjacent_samples(part);
        part.dim[0].stride = is_feature_major ? 1 : features;
        part.dim[1] = {0, features, is_feature_major ? samples : 1};
        part.buffer.host = loan->memory.buffer.host;
    }
    return part;
}

Argument CompactOperand::gather(int first) const {
    Argument compact = slice(first);
    const Argument part = of_whole(first);
    with_width(part, [&](auto bits) {
        const Elements<decltype(bits)> from{part};
        const Elements<decltype(bits)> to{compact};
        for_each_element(call, part, static_cast<int64_t>(kept.size()), [&](int sample, int64_t feature) {
            to(sample, feature) = from(sample, kept[static_cast<size_t>(feature)]);
        });
    });
    return compact;
}

void CompactOperand::scatter(int first, const void *others) const {
    if (kept.empty()) {
        return;
    }
    const Argument compact = slice(first);
    const Argument part = of_whole(first);
    with_width(part, [&](auto bits) {
        using Bits = decltype(bits);
        const Elements<Bits> from{compact};
        const Elements<Bits> to{part};
        const auto *fill = static_cast<const Bits *>(others);
        for_each_element(call, part, part.dim[1].extent, [&](int sample, int64_t feature) {
            to(sample, feature) = fill != nullptr ? fill[feature] : Bits{0};
        });
        for_each_element(call, part, static_cast<int64_t>(kept.size()), [&](int sample, int64_t feature) {
            to(sample, kept[static_cast<size_t>(feature)]) = from(sample, feature);
        });
    });
}

}  // namespace spillway::sparse
