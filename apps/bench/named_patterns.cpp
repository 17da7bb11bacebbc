#include "bench/problem.h"

#include <algorithm>
#include <array>
#include <map>
#include <regex>

#include <spillway/sparse/files.h>

#include "workloads/patterns.h"

namespace spillway::bench {

namespace fs = std::filesystem;

NamedPattern generated_pattern(int rows, int columns, int sparsity_percent, sparse::Block block, double spread) {
    return {"generated_" + std::to_string(rows) + "x" + std::to_string(columns) + "_" +
                std::to_string(sparsity_percent),
            workloads::uneven_pattern(rows, columns, 1 - sparsity_percent / 100.0, 1, block, spread)};
}

std::vector<NamedPattern> generated_patterns(sparse::Block block) {
    const std::vector<std::array<int, 3>> shapes = {{512, 512, 70},  {2048, 512, 70}, {128, 576, 80},  {512, 2048, 80},
                                                    {512, 512, 90},  {2048, 512, 90}, {512, 4608, 90}, {1024, 256, 95},
                                                    {512, 2048, 95}, {2048, 512, 98}};
    std::vector<NamedPattern> patterns;
    patterns.reserve(shapes.size());
    for (const auto &[rows, columns, percent] : shapes) {
        patterns.push_back(generated_pattern(rows, columns, percent, block));
    }
    return patterns;
}

std::vector<NamedPattern> read_patterns(const std::vector<std::string> &paths) {
    std::vector<NamedPattern> patterns;
    std::map<std::string, int> counts;
    for (const std::string &path : paths) {
        const fs::path stem = fs::path(path).stem();
        patterns.push_back({stem.extension() == ".mtx" ? stem.stem() : stem, sparse::read_matrix(path).pattern()});
        counts[patterns.back().name]++;
    }
    // A report tells patterns apart by their names.
    for (size_t i = 0; i < paths.size(); i++) {
        patterns[i].name = counts[patterns[i].name] > 1 ? paths[i] : patterns[i].name;
    }
    return patterns;
}

std::vector<std::string> matrix_files_in(const fs::path &folder) {
    const std::regex matrix_name(R"([^.][^/]*\.(smtx|mtx|mtx\.gz|npz|npy))", std::regex::icase);
    std::error_code error;
    std::vector<std::string> paths;
    for (const fs::path &path : fs::directory_iterator(folder, error)) {
        if (std::regex_match(path.filename().string(), matrix_name) && !fs::is_directory(path)) {
            paths.push_back(path);
        }
    }
    if (paths.empty()) {
        throw std::runtime_error(folder.string() + (error ? ": can't read that as a folder: " + error.message()
                                                          : ": it has no .smtx, .mtx, .mtx.gz, .npz or .npy file"));
    }
    std::sort(paths.begin(), paths.end());
    return paths;
}

std::vector<NamedPattern> patterns_in(const fs::path &folder) {
    const std::vector<std::string> paths = matrix_files_in(folder);
    std::vector<NamedPattern> patterns = read_patterns(paths);
    for (size_t i = 0; i < paths.size(); i++) {
        if (patterns[i].pattern.nonzeros() == 0) {
            throw std::runtime_error(paths[i] + ": it has no entries, so there is nothing to time");
        }
    }
    return patterns;
}

}  // namespace spillway::bench
