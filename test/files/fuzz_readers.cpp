/** \file
 * The libFuzzer target of scripts/fuzz.sh. An input's first byte picks the reader. A file must be refused
 * with one line that names it, or else give a matrix that saves and reloads exactly.
 */

#include <cstdlib>
#include <iostream>

#include "files/samples.h"

namespace spillway::sparse::samples {
namespace {

/** Checksums would stop most changes to a whole archive, so some inputs are only its members:
 * "NAME|bytes|NAME|bytes", with each bar four long. */
std::map<std::string, std::string> split_members(const std::string &bytes) {
    const std::string bar = "||||";
    std::map<std::string, std::string> members = {{"unused", ""}};
    for (size_t start = 0, middle = 0; (middle = bytes.find(bar, start)) != std::string::npos;) {
        const size_t end = std::min(bytes.find(bar, middle + bar.size()), bytes.size());
        std::string name = bytes.substr(start, middle - start) + ".npy";
        // libzip would end a name at a null, and then refuse it as a duplicate.
        std::replace(name.begin(), name.end(), '\0', ' ');
        members[name] = bytes.substr(middle + bar.size(), end - middle - bar.size());
        start = end + bar.size();
    }
    return members;
}

std::string save_fuzz_input(const Folder &folder, int kind, const std::string &bytes) {
    const std::vector<std::string> names = {"w.mtx", "w.smtx", "w.npy", "w.npz", "w.mtx.gz"};
    const size_t choice = static_cast<size_t>(kind) % (names.size() + 1);
    return choice < names.size() ? folder.save(names[choice], bytes) : folder.save_zip("w.npz", split_members(bytes));
}

void require(bool holds, const std::string &complaint) {
    if (!holds) {
        std::cerr << complaint << '\n';
        std::abort();
    }
}

void fuzz_one(int kind, const std::string &bytes) {
    static const Folder folder;
    const std::string path = save_fuzz_input(folder, kind, bytes);
    Matrix matrix = from_coo({});
    try {
        matrix = read_matrix(path);
    } catch (const Error &error) {
        const std::string message = error.what();
        require(message.rfind(path + ":", 0) == 0 && message.find('\n') == std::string::npos, message);
        return;
    }
    // A tiny file can have millions of empty rows, and copying those would take most of the time.
    if (matrix.pattern().rows() < 1000) {
        const std::string copy = folder.path(bytes.size() % 2 == 0 ? "copy.mtx" : "copy.npz");
        std::remove(copy.c_str());
        write_matrix(copy, matrix);
        require(describe(read_matrix(copy)) == describe(matrix), "the matrix changed on its way through " + copy);
    }
}

}  // namespace
}  // namespace spillway::sparse::samples

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size > 0) {
        spillway::sparse::samples::fuzz_one(data[0], std::string(data + 1, data + size));
    }
    return 0;
}
