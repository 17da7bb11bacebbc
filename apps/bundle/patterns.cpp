#include "bundle/patterns.h"

#include <algorithm>
#include <regex>

#include <spillway/sparse/files.h>

#include "bench/sweep.h"
#include "workloads/patterns.h"

namespace spillway::bundle {
namespace {

namespace fs = std::filesystem;
using bench::NamedPattern;

struct PatternFile {
    fs::path path;
    NamedPattern named;
};

std::vector<PatternFile> read_folder(const fs::path &folder) {
    const std::regex matrix_name(R"(([^.][^/]*)\.(smtx|mtx|mtx\.gz|npz|npy))", std::regex::icase);
    std::error_code error;
    std::vector<fs::path> paths(fs::directory_iterator(folder, error), {});
    if (error) {
        throw std::runtime_error(folder.string() + ": can't read that as a folder: " + error.message());
    }
    std::sort(paths.begin(), paths.end());
    std::vector<PatternFile> files;
    for (const fs::path &path : paths) {
        const std::string name = path.filename();
        if (std::smatch parts; std::regex_match(name, parts, matrix_name) && !fs::is_directory(path)) {
            files.push_back({path, {parts[1], sparse::read_matrix(path).pattern()}});
            if (files.back().named.pattern.nonzeros() == 0) {
                throw std::runtime_error(path.string() + ": it has no entries, so there is nothing to time");
            }
        }
    }
    if (files.empty()) {
        throw std::runtime_error(folder.string() + ": it has no .smtx, .mtx, .mtx.gz, .npz or .npy file");
    }
    return files;
}

std::vector<NamedPattern> largest_first(std::vector<NamedPattern> patterns) {
    std::stable_sort(patterns.begin(), patterns.end(), [](const NamedPattern &a, const NamedPattern &b) {
        return a.pattern.nonzeros() > b.pattern.nonzeros();
    });
    return patterns;
}

}  // namespace

std::vector<NamedPattern> patterns_in(const fs::path &folder) {
    std::vector<NamedPattern> patterns;
    for (const PatternFile &file : read_folder(folder)) {
        patterns.push_back(file.named);
    }
    return largest_first(patterns);
}

void copy_patterns(const fs::path &folder, const fs::path &to) {
    const std::vector<PatternFile> files = read_folder(folder);
    fs::create_directories(to);
    for (const PatternFile &file : files) {
        fs::copy_file(file.path, to / file.path.filename());
    }
}

std::vector<NamedPattern> default_patterns(bool is_rehearsal) {
    std::vector<NamedPattern> patterns = bench::generated_patterns();
    if (is_rehearsal) {
        const auto is_slow = [](const NamedPattern &named) { return named.pattern.nonzeros() >= 25000; };
        patterns.erase(std::remove_if(patterns.begin(), patterns.end(), is_slow), patterns.end());
    } else {
        // On the smaller ones, a fast GPU may only show what a launch costs.
        patterns.push_back({"generated_4096x4096_90", workloads::uneven_pattern(4096, 4096, 0.1, 1, {}, 0.5)});
    }
    return largest_first(patterns);
}

}  // namespace spillway::bundle
