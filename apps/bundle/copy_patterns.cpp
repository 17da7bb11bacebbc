// Checks a folder of patterns, and copies them into a bundle.
// usage: bundle_patterns FOLDER BUNDLE_FOLDER

#include <iostream>

#include "bundle/patterns.h"
#include "report/escape.h"

int main(int argc, char **argv) try {
    if (argc != 3) {
        throw std::invalid_argument("usage: bundle_patterns FOLDER BUNDLE_FOLDER");
    }
    spillway::bundle::copy_patterns(argv[1], std::filesystem::path(argv[2]) / "patterns");
    return 0;
} catch (const std::exception &error) {
    std::cerr << "gpu-bundle.sh: " << spillway::text::printable(error.what()) << '\n';
    return 1;
}
