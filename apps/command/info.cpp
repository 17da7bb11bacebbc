#include "command/info.h"

#include <algorithm>
#include <iostream>
#include <numeric>
#include <sstream>

#include <spillway/sparse/files.h>

#include "command/passes.h"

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
    std::vector<int32_t> lengths(pattern.offsets().size());
    std::adjacent_difference(pattern.offsets().begin(), pattern.offsets().end(), lengths.begin());
    lengths.erase(lengths.begin());
    std::sort(lengths.begin(), lengths.end());
    const int32_t twice_median = lengths[(lengths.size() - 1) / 2] + lengths[lengths.size() / 2];
    std::ostringstream mean;
    mean.precision(2);
    mean << std::fixed << static_cast<double>(pattern.nonzeros()) / pattern.rows();
    out << "row lengths: min " << lengths.front() << ", median " << twice_median / 2
        << (twice_median % 2 != 0 ? ".5" : "") << ", mean " << mean.str() << ", max " << lengths.back() << '\n';
    out << "empty rows:  " << std::count(lengths.begin(), lengths.end(), 0) << '\n';
}

}  // namespace

void info(const Options &options) {
    sparse::Layer layer = make_layer(sparse::read_matrix(options.weights), options.layer);
    // Gathered first, so that a failure prints only its error.
    std::ostringstream report;
    print_size(report, layer.weights().pattern());
    print_row_lengths(report, layer.weights().pattern());
    report << "plans at batch " << options.batch << ":\n";
    for (const sparse::Pass pass : {sparse::Pass::Forward, sparse::Pass::GradA, sparse::Pass::GradW}) {
        report << "  " << layer.plan(pass, options.batch) << '\n';
    }
    if (!(std::cout << report.str() << std::flush)) {
        throw sparse::Error("could not write to the standard output");
    }
}

}  // namespace spillway::command
