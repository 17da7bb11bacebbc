// A plan as a table and as JSON, and its files.

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "explain/text.h"
#include "lowering/ir/ir.h"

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

std::string field(const char *name, const std::string &json) {
    return json_string(name) + ": " + json;
}

std::string field(const char *name, int64_t number) {
    return field(name, std::to_string(number));
}

std::string json_of(std::vector<std::string> names) {
    std::transform(names.begin(), names.end(), names.begin(), json_string);
    return "[" + join(names, ", ") + "]";
}

std::string json_of(const FuncPlan &func) {
    return "{" +
           join({field("func", json_string(func.func)), field("space", json_string(name_of(func.space))),
                 field("reason", json_string(func.reason)), field("owner", json_string(name_of(func.owner))),
                 field("bytes", func.bytes), field("arena", func.arena), field("offset", func.offset),
                 field("first_step", func.first_step), field("last_step", func.last_step),
                 field("interleave", func.interleave), field("shares_with", json_of(func.shares_with)),
                 field("raggedness", json_string(func.raggedness))},
                ", ") +
           "}";
}

std::string json_of(const LaunchPlan &launch) {
    std::vector<std::string> funcs;
    funcs.reserve(launch.funcs.size());
    for (const FuncPlan &func : launch.funcs) {
        funcs.push_back("\n      " + json_of(func));
    }
    std::vector<std::string> left;
    left.reserve(launch.left_to_halide.size());
    for (const LeftToHalide &each : launch.left_to_halide) {
        left.push_back("{" + field("func", json_string(each.func)) + ", " + field("reason", json_string(each.reason)) +
                       "}");
    }
    return "  {\n    " +
           join({field("name", json_string(launch.name)),
                 field("api", json_string(name_of(launch.api))),
                 field("blocks", launch.blocks),
                 field("threads", launch.threads),
                 field("version", launch.version),
                 field("versions", launch.versions),
                 field("shared_bytes", launch.shared_bytes),
                 field("shared_limit", launch.shared_limit),
                 field("slots", launch.slots),
                 field("slot_bytes", launch.slot_bytes),
                 field("pool_bytes", launch.pool_bytes),
                 field("heap_bytes", launch.heap_bytes),
                 field("is_measured", launch.is_measured ? "true" : "false"),
                 field("problem", json_string(launch.problem)),
                 field("funcs", "[" + join(funcs, ",") + "\n    ]"),
                 field("threads_asked", launch.threads_asked),
                 field("left_to_halide", "[" + join(left, ", ") + "]"),
                 field("is_large_shared", launch.is_large_shared ? "true" : "false"),
                 field("resident_blocks", launch.resident_blocks),
                 field("missing", json_of(launch.missing))},
                ",\n    ") +
           "\n  }";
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
    std::vector<std::string> parts;
    parts.reserve(launches.size());
    for (const LaunchPlan &launch : launches) {
        parts.push_back(json_of(launch));
    }
    return "{\"launches\": [\n" + join(parts, ",\n") + "\n],\n" +
           join({field("peak_bytes", peak_bytes), field("peak_bytes_at_root", peak_bytes_at_root),
                 field("peak_bytes_in_heap", peak_bytes_in_heap), field("missing", json_of(missing))},
                ",\n") +
           "}\n";
}

void MemoryPlan::write(const std::string &prefix) const {
    for (const auto &[extension, contents] : {std::pair(".txt", table()), {".json", json()}, {".svg", svg()}}) {
        const std::string path = prefix + extension;
        const std::string partial = path + ".partial";
        std::ofstream file(partial, std::ios::binary);
        file << contents;
        file.close();
        std::error_code error;
        if (file) {
            std::filesystem::rename(partial, path, error);
        }
        if (!file || error) {
            std::filesystem::remove(partial, error);
            lowering::refuse("could not write " + path + ". Check that its folder exists and is writable.");
        }
    }
}

}  // namespace spillway
