#ifndef SPILLWAY_APPS_BUNDLE_AOT_PIPELINE_H
#define SPILLWAY_APPS_BUNDLE_AOT_PIPELINE_H

/** \file
 * An AOT pipeline of the bundle. compile.cpp describes each in a JSON file, from which the runner finds its
 * function and its data.
 */

#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>
#include <zlib.h>

namespace spillway::bundle {

/** Where a buffer's right values are when the pipeline starts. */
enum class Residence { Host, DeviceAndStaleHost, DeviceOnly };

/** A dense buffer, or with `is_scalar` a value. */
struct AotArgument {
    bool is_scalar = false;
    int type_code = 0;
    int bits = 0;
    std::vector<int> sizes = {};
    /** Under data/. If it is empty, the values are those of workloads::fill_random. */
    std::string file = {};
    int limit = 0;
    Residence residence = Residence::Host;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AotArgument, is_scalar, type_code, bits, sizes, file, limit, residence)

struct AotCall {
    std::string function;
    std::vector<AotArgument> inputs;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AotCall, function, inputs)

/** A check is not timed. A small one can run under a sanitizer. */
enum class Purpose { SmallCheck, LargeCheck, Timed, Tier, PoolSetting };

inline bool is_check(Purpose role) {
    return role == Purpose::SmallCheck || role == Purpose::LargeCheck;
}

struct AotPipeline {
    std::string pipeline;
    std::string variant;
    Purpose role = Purpose::Timed;
    /** It may fail, or be wrong, with no fault of Spillway's. */
    bool is_baseline = false;
    AotCall call = {};
    /** The output's shape, and unless there is a `reference` to compute them on the CPU, its values. */
    AotArgument expected = {};
    AotCall reference = {};
    double compile_seconds = 0;
    bool is_tuned = false;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AotPipeline, pipeline, variant, role, is_baseline, call, expected, reference,
                                   compile_seconds, is_tuned)

inline std::filesystem::path list_of_cases(const std::filesystem::path &bundle, const std::string &api) {
    return bundle / "data" / (api + ".json");
}

inline std::vector<AotPipeline> read_cases(const std::filesystem::path &bundle, const std::string &api) {
    std::ifstream file(list_of_cases(bundle, api));
    if (!file) {
        throw std::runtime_error("the bundle lacks " + list_of_cases(bundle, api).string());
    }
    return nlohmann::json::parse(file);
}

/** The bundle's buffers and its library of pipelines are packed by gzip, to keep it small. */
inline void write_packed(const std::string &path, std::string_view bytes) {
    gzFile file = gzopen(path.c_str(), "wb");
    const bool is_whole = gzfwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
    if (gzclose(file) != Z_OK || !is_whole) {
        throw std::runtime_error("could not write " + path);
    }
}

inline std::string read_packed(const std::string &path) {
    gzFile file = gzopen(path.c_str(), "rb");
    std::string bytes;
    std::string piece(size_t{1} << 20, '\0');
    int count = 0;
    while ((count = gzread(file, piece.data(), static_cast<unsigned>(piece.size()))) > 0) {
        bytes.append(piece, 0, static_cast<size_t>(count));
    }
    return gzclose(file) == Z_OK && count == 0 ? bytes : throw std::runtime_error(path + " can't be unpacked");
}

}  // namespace spillway::bundle

#endif
