// A plan as a table and as JSON, and its files.

#include <algorithm>
#include <set>
#include <sstream>

#include "explain/text.h"
#include "lowering/ir/ir.h"
#include "report/files.h"
#include "report/json.h"

namespace spillway {
namespace {

using namespace text;

std::string join(const std::vector<std::string> &parts, const std::string &separator) {
    std::string joined;
    for (size_t i = 0; i < parts.size(); i++) {
        joined += (i > 0 ? separator : "") + parts[i];
    }
    return joined;
}

Row row_of(const FuncPlan &func) {
    const bool is_placed = func.space != FuncPlan::Space::Registers;
    const std::string layout = func.interleave > 0 ? "interleaved by " + std::to_string(func.interleave) : "contiguous";
    return {func.func,
            name_of(func.space),
            name_of(func.owner),
            with_commas(func.bytes),
            is_placed ? with_commas(func.offset) : "-",
            is_placed ? std::to_string(func.first_step) + "-" + std::to_string(func.last_step) : "-",
            is_placed ? layout : "-",
            func.reason,
            func.shares_with.empty() ? "-" : join(func.shares_with, ", ")};
}

Json json_of(const FuncPlan &func) {
    return {{"func", func.func},
            {"space", name_of(func.space)},
            {"reason", func.reason},
            {"owner", name_of(func.owner)},
            {"bytes", func.bytes},
            {"arena", func.arena},
            {"offset", func.offset},
            {"first_step", func.first_step},
            {"last_step", func.last_step},
            {"interleave", func.interleave},
            {"shares_with", func.shares_with},
            {"raggedness", func.raggedness}};
}

Json json_of(const LaunchPlan &launch) {
    Json funcs = Json::array();
    for (const FuncPlan &func : launch.funcs) {
        funcs.push_back(json_of(func));
    }
    Json left = Json::array();
    for (const LeftToHalide &each : launch.left_to_halide) {
        left.push_back({{"func", each.func}, {"reason", each.reason}});
    }
    return {{"name", launch.name},
            {"api", name_of(launch.api)},
            {"blocks", launch.blocks},
            {"threads", launch.threads},
            {"version", launch.version},
            {"versions", launch.versions},
            {"shared_bytes", launch.shared_bytes},
            {"shared_limit", launch.shared_limit},
            {"slots", launch.slots},
            {"slot_bytes", launch.slot_bytes},
            {"pool_bytes", launch.pool_bytes},
            {"heap_bytes", launch.heap_bytes},
            {"is_measured", launch.is_measured},
            {"problem", launch.problem},
            {"funcs", funcs},
            {"threads_asked", launch.threads_asked},
            {"left_to_halide", left},
            {"is_large_shared", launch.is_large_shared},
            {"resident_blocks", launch.resident_blocks},
            {"missing", launch.missing},
            {"tuned", launch.tuned}};
}

}  // namespace

std::string MemoryPlan::table() const {
    std::ostringstream out;
    for (const LaunchPlan &launch : launches) {
        out << printable(launch.name) << " on " << name_of(launch.api) << ": " << summary_of(launch) << "\n";
        if (launch.api != Halide::DeviceAPI::Host && launch.version != unknown) {
            out << "  Version " << launch.version << " (of " << launch.versions << ", from 0) uses "
                << with_commas(launch.shared_bytes) << " of " << with_commas(launch.shared_limit) << " bytes of "
                << (launch.is_large_shared ? "large " : "") << "shared memory. A compute unit holds "
                << (launch.resident_blocks == 1 ? "1 block"
                                                : "up to " + std::to_string(launch.resident_blocks) + " blocks")
                << " at once.\n";
        }
        out << (launch.tuned.empty() ? "" : "  It was tuned to " + launch.tuned + ".\n");
        out << (launch.is_measured ? "  Some sizes are measured at run time; these are their bounds.\n" : "");
        out << (launch.problem.empty() ? "" : "  This launch would fail: " + launch.problem + ".\n");
        std::vector<Row> rows = {
            {"Func", "Lives in", "Per", "Bytes", "Offset", "Live", "Layout", "Why", "Shares space with"}};
        std::transform(launch.funcs.begin(), launch.funcs.end(), std::back_inserter(rows), row_of);
        out << (launch.funcs.empty() ? "" : aligned(rows, "lllrrllll"));
        std::set<std::string> noted;
        for (const FuncPlan &func : launch.funcs) {
            if (!func.raggedness.empty() && noted.insert(func.func).second) {
                out << "  Of " << printable(func.func + ": " + func.raggedness) << ".\n";
            }
        }
        for (const LeftToHalide &each : launch.left_to_halide) {
            out << "  Halide places " << printable(each.func) << ": " << each.reason << ".\n";
        }
    }
    out << (launches.empty() ? "No kernel, and no parallel loop with a pool.\n" : "");
    out << "The pipeline holds " << figure(peak_bytes) << " bytes at its peak.";
    if (!launches.empty()) {
        out << " With these Funcs at the root it would hold " << figure(peak_bytes_at_root) << " bytes, and in Heap "
            << figure(peak_bytes_in_heap) << " bytes.";
    }
    if (!missing.empty()) {
        out << "\nGive the size or the value of " << printable(lowering::list_names({missing.begin(), missing.end()}))
            << " with set_estimate or set_estimates.";
    }
    return out.str() + "\n";
}

std::string MemoryPlan::json() const {
    Json list = Json::array();
    for (const LaunchPlan &launch : launches) {
        list.push_back(json_of(launch));
    }
    return written({{"launches", list},
                    {"peak_bytes", peak_bytes},
                    {"peak_bytes_at_root", peak_bytes_at_root},
                    {"peak_bytes_in_heap", peak_bytes_in_heap},
                    {"missing", missing}});
}

void MemoryPlan::write(const std::string &prefix) const {
    try {
        write_report(prefix, table(), json(), svg());
    } catch (const WriteError &error) {
        lowering::refuse(error.what());
    }
}

}  // namespace spillway
