#include "command/commands.h"

#include <algorithm>
#include <iostream>
#include <sstream>

#include <spillway/sparse/files.h>

namespace spillway::command {
namespace {

void print_size(std::ostream &out, const sparse::Pattern &pattern) {
    out << "shape:       " << pattern.rows() << " outputs x " << pattern.columns() << " inputs\n";
    out << "nonzeros:    " << pattern.nonzeros();
    if (pattern.nonzeros() > 0) {
        std::ostringstream density;
        density.precision(3);
        density << 100.0 * pattern.nonzeros() / pattern.rows() / pattern.columns();
        out << " (" << density.str() << "% dense)";
    }
    out << '\n';
}

void print_row_lengths(std::ostream &out, const sparse::Pattern &pattern) {
    if (pattern.rows() == 0) {
        return;
    }
    // Only the rows that have entries, since a file may declare millions that don't.
    std::vector<int32_t> lengths;
    const std::vector<int32_t> &offsets = pattern.offsets();
    for (size_t row = 0; row + 1 < offsets.size(); row++) {
        if (offsets[row + 1] > offsets[row]) {
            lengths.push_back(offsets[row + 1] - offsets[row]);
        }
    }
    std::sort(lengths.begin(), lengths.end());
    const auto rows = static_cast<size_t>(pattern.rows());
    const size_t empty = rows - lengths.size();
    const auto ranked = [&](size_t rank) { return rank < empty ? 0 : lengths[rank - empty]; };
    const int32_t twice_median = ranked((rows - 1) / 2) + ranked(rows / 2);
    std::ostringstream mean;
    mean.precision(2);
    mean << std::fixed << static_cast<double>(pattern.nonzeros()) / pattern.rows();
    out << "row lengths: min " << ranked(0) << ", median " << twice_median / 2 << (twice_median % 2 != 0 ? ".5" : "")
        << ", mean " << mean.str() << ", max " << ranked(rows - 1) << '\n';
    out << "empty rows:  " << empty << '\n';
}

}  // namespace

void info(const Flags &options) {
    const sparse::Layer layer(sparse::read_matrix(options.weights), options.layer);
    // Gathered first, so that a failure prints only its error.
    std::ostringstream report;
    print_size(report, layer.weights().pattern());
    print_row_lengths(report, layer.weights().pattern());
    report << "plans at batch " << options.batch << ":\n";
    for (const sparse::Pass pass : {sparse::Pass::Forward, sparse::Pass::GradA, sparse::Pass::GradW}) {
        const bool advises_dense = options.layer.allow_dense && layer.dense_is_faster(pass, options.batch);
        report << "  " << layer.plan(pass, options.batch)
               << (advises_dense ? "; a dense library would be faster\n" : "\n");
    }
    std::cout << report.str();
}

}  // namespace spillway::command
