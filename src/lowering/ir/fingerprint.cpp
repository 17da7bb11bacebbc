#include "lowering/ir/analyses.h"

#include <cstring>

namespace spillway::lowering {
namespace {

/** Saved tunings depend on it, which rules out std::hash. */
uint64_t mixed(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9E3779B97F4A7C15ULL;
    return hash ^ hash >> 29;
}

uint64_t detail_of(const Expr &e) {
    uint64_t detail = as_const_uint(e).value_or(static_cast<uint64_t>(as_const_int(e).value_or(0)));
    if (const auto *constant = e.as<FloatImm>()) {
        std::memcpy(&detail, &constant->value, sizeof(detail));
    }
    for (const char letter : e.as<Call>() != nullptr ? e.as<Call>()->name : std::string()) {
        detail = letter >= '0' && letter <= '9' ? detail : mixed(detail, static_cast<unsigned char>(letter));
    }
    return detail;
}

class Fingerprint : public IRMutator {
public:
    Expr mutate(const Expr &e) override {
        if (e.defined()) {
            const uint64_t kind = mixed(static_cast<uint64_t>(e.node_type()) + 1, halide_type_t(e.type()).as_u32());
            sum += mixed(mixed(kind, depth), detail_of(e));
        }
        return IRMutator::mutate(e);
    }

    Stmt mutate(const Stmt &s) override {
        if (s.defined()) {
            const uint64_t loop = s.as<For>() != nullptr ? static_cast<uint64_t>(s.as<For>()->for_type) : 0;
            sum += mixed(mixed(static_cast<uint64_t>(s.node_type()), 1), loop);
        }
        const ScopedValue<uint64_t> scoped(depth, s.as<For>() != nullptr ? depth + 1 : depth);
        return IRMutator::mutate(s);
    }

    uint64_t sum = 0;
    uint64_t depth = 0;  // in loops
};

}  // namespace

uint64_t fingerprint_of(const Stmt &launch) {
    Fingerprint fingerprint;
    fingerprint.mutate(launch);
    return fingerprint.sum;
}

}  // namespace spillway::lowering
