#include "lowering/prepare/prepare.h"

namespace spillway::lowering {
namespace {

constexpr Halide::MemoryType stand_in = Halide::MemoryType::LockedCache;

/** Users' files hold these tags, so they never change. */
const std::map<std::string, Halide::MemoryType> &types_by_tag() {
    static const std::map<std::string, Halide::MemoryType> types = {
        {"spillway::MemoryType::Global", MemoryType::Global},
        {"spillway::MemoryType::GlobalContiguous", MemoryType::GlobalContiguous},
        {"spillway::MemoryType::GlobalInterleaved", MemoryType::GlobalInterleaved}};
    return types;
}

}  // namespace

void hide_global(Function &func) {
    for (const auto &[tag, type] : types_by_tag()) {
        if (func.schedule().memory_type() == type) {
            func.add_trace_tag(tag);
            func.schedule().memory_type() = stand_in;
        }
    }
}

void restore_global(Function &func) {
    for (const std::string &tag : reverse_view(func.get_trace_tags())) {
        const auto known = types_by_tag().find(tag);
        if (known != types_by_tag().end() && func.schedule().memory_type() == stand_in) {
            func.schedule().memory_type() = known->second;
        }
    }
}

}  // namespace spillway::lowering
