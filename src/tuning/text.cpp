// A Tuning as a table, as JSON, and in a file.

#include <spillway/tune.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <sstream>

#include "report/json.h"
#include "report/text.h"
#include "support/output_file.h"

namespace spillway {
namespace {

using text::Json;

constexpr int format_version = 1;
constexpr size_t most_file_bytes = 4 << 20;
constexpr int hexadecimal = 16;

std::string range_of(const TunedLaunch::Range &range) {
    return text::with_commas(range.least) + (range.most > range.least ? "-" + text::with_commas(range.most) : "");
}

int64_t count_in(const Json &json, const char *name) {
    if (!json.is_number_unsigned() || json.get<uint64_t>() > uint64_t{INT64_MAX}) {
        throw std::runtime_error(std::string(name) + " must be a whole number of 0 or more");
    }
    return json.get<int64_t>();
}

TunedLaunch launch_in(const Json &json) {
    const auto count = [&](const char *name) { return count_in(json.at(name), name); };
    const auto range = [&](const char *name) {
        return TunedLaunch::Range{count_in(json.at(name).at(0), name), count_in(json.at(name).at(1), name)};
    };
    TunedLaunch launch{json.at("name"),           json.at("device"),    0,
                       range("blocks"),           range("block_bytes"), count("slots"),
                       count("shared_limit"),     count("threads"),     json.at("seconds"),
                       json.at("untuned_seconds")};
    const std::string digits = json.at("fingerprint");
    const char *end = digits.data() + digits.size();
    if (const auto read = std::from_chars(digits.data(), end, launch.fingerprint, hexadecimal);
        read.ec != std::errc() || read.ptr != end) {
        throw std::runtime_error("a fingerprint must be up to 16 hexadecimal digits");
    }
    return launch;
}

Tuning tuning_in(const std::string &path) {
    std::string bytes(most_file_bytes + 1, 0);
    std::ifstream file(path, std::ios::binary);
    bytes.resize(static_cast<size_t>(file.read(bytes.data(), static_cast<std::streamsize>(bytes.size())).gcount()));
    if (!file.eof()) {
        throw std::runtime_error(bytes.size() > most_file_bytes ? "it is over 4 MB" : std::strerror(errno));
    }
    if (bytes.find('\0') != std::string::npos) {
        throw std::runtime_error("it is binary or UTF-16, not UTF-8 text");
    }
    const Json json = Json::parse(bytes);
    if (const int64_t version = count_in(json.at("version"), "version"); version != format_version) {
        throw std::runtime_error("it is of version " + std::to_string(version) + ", and this release reads version " +
                                 std::to_string(format_version));
    }
    Tuning tuning;
    for (const Json &launch : json.at("launches").get_ref<const Json::array_t &>()) {
        tuning.launches.push_back(launch_in(launch));
    }
    return tuning;
}

}  // namespace

std::string TunedLaunch::choices() const {
    std::string listed;
    const auto add = [&](int64_t value, const std::string &words) {
        listed += value > 0 ? (listed.empty() ? "" : ", ") + words : "";
    };
    add(threads, text::with_commas(threads) + " threads");
    add(shared_limit, shared_limit >= INT32_MAX
                          ? "all the shared memory"
                          : "up to " + text::with_commas(shared_limit) + " bytes of shared memory");
    add(slots, text::with_commas(slots) + " slots");
    return listed.empty() ? "the usual choices" : listed;
}

std::string Tuning::table() const {
    std::vector<text::Row> rows = {{"Launch", "Blocks", "Bytes a block", "Untuned (ms)", "Tuned (ms)", "With", "On"}};
    for (const TunedLaunch &launch : launches) {
        rows.push_back({launch.name, range_of(launch.blocks), range_of(launch.block_bytes),
                        text::with_decimals(launch.untuned_seconds * 1e3, 3),
                        text::with_decimals(launch.seconds * 1e3, 3), launch.choices(), launch.device});
    }
    return launches.empty() ? "No launch had a choice to tune.\n" : text::aligned(rows, "lrrrrll");
}

std::string Tuning::json() const {
    Json list = Json::array();
    for (const TunedLaunch &launch : launches) {
        // As text, since many readers of JSON would round a 64-bit number.
        std::ostringstream fingerprint;
        fingerprint.imbue(std::locale::classic());
        fingerprint << std::hex << launch.fingerprint;
        list.push_back({{"name", launch.name},
                        {"device", launch.device},
                        {"fingerprint", fingerprint.str()},
                        {"blocks", {launch.blocks.least, launch.blocks.most}},
                        {"block_bytes", {launch.block_bytes.least, launch.block_bytes.most}},
                        {"slots", launch.slots},
                        {"shared_limit", launch.shared_limit},
                        {"threads", launch.threads},
                        {"seconds", launch.seconds},
                        {"untuned_seconds", launch.untuned_seconds}});
    }
    return text::written({{"version", format_version}, {"launches", list}});
}

void Tuning::save(const std::string &path) const {
    try {
        write_file(path, json());
    } catch (const WriteError &error) {
        throw std::runtime_error(std::string("could not write ") + error.what());
    }
}

Tuning Tuning::load(const std::string &path) {
    try {
        return tuning_in(path);
    } catch (const std::exception &error) {
        constexpr size_t most_characters = 300;
        std::fprintf(stderr, "Warning: Spillway: the tuning in %s is ignored: %s.\n", text::printable(path).c_str(),
                     text::printable(std::string(error.what()).substr(0, most_characters)).c_str());
        return {};
    }
}

}  // namespace spillway
