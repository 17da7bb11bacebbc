#include "files/samples.h"

#include <filesystem>
#include <fstream>
#include <sstream>

#include <zip.h>
#include <zlib.h>

namespace spillway::sparse::samples {

Folder::Folder() : root(std::filesystem::temp_directory_path() / "données d'essai XXXXXX") {
    if (mkdtemp(root.data()) == nullptr) {
        throw std::runtime_error("could not make " + root);
    }
}

Folder::~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(root, ignored);
}

std::string Folder::path(const std::string &name) const {
    return root + "/" + name;
}

std::vector<std::string> Folder::names() const {
    std::vector<std::string> found;
    for (const auto &entry : std::filesystem::directory_iterator(root)) {
        found.push_back(entry.path().filename());
    }
    std::sort(found.begin(), found.end());
    return found;
}

std::string Folder::save(const std::string &name, const std::string &bytes) const {
    std::filesystem::remove(path(name));
    std::ofstream(path(name), std::ios::binary) << bytes;
    return path(name);
}

std::string Folder::save_zip(const std::string &name, const std::map<std::string, std::string> &members,
                             bool compress) const {
    std::filesystem::remove(path(name));
    zip_t *archive = zip_open(path(name).c_str(), ZIP_CREATE, nullptr);
    for (const auto &[member, bytes] : members) {
        const zip_int64_t index =
            zip_file_add(archive, member.c_str(), zip_source_buffer(archive, bytes.data(), bytes.size(), 0), 0);
        zip_set_file_compression(archive, static_cast<zip_uint64_t>(index), compress ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                                 0);
    }
    if (zip_close(archive) != 0) {
        throw std::runtime_error("could not write " + path(name));
    }
    return path(name);
}

std::string load(const std::string &path) {
    std::ostringstream bytes;
    bytes << std::ifstream(path, std::ios::binary).rdbuf();
    return bytes.str();
}

std::string gzipped(const std::string &bytes, int level) {
    constexpr int window_with_gzip_header = MAX_WBITS + 16;
    z_stream stream = {};
    deflateInit2(&stream, level, Z_DEFLATED, window_with_gzip_header, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY);
    std::string packed(deflateBound(&stream, bytes.size()), '\0');
    stream.next_in = reinterpret_cast<Bytef *>(const_cast<char *>(bytes.data()));
    stream.avail_in = static_cast<uInt>(bytes.size());
    stream.next_out = reinterpret_cast<Bytef *>(packed.data());
    stream.avail_out = static_cast<uInt>(packed.size());
    deflate(&stream, Z_FINISH);
    packed.resize(stream.total_out);
    deflateEnd(&stream);
    return packed;
}

std::string npy_file(const std::string &header, const std::string &data, int version) {
    std::string start = "\x93NUMPY";
    start += {static_cast<char>(version), 0, static_cast<char>(header.size()), static_cast<char>(header.size() / 256)};
    start.append(version == 1 ? 0 : 2, '\0');
    return start + header + data;
}

std::string describe(const Matrix &matrix) {
    const Pattern &pattern = matrix.pattern();
    std::ostringstream text;
    text.imbue(std::locale::classic());
    text.precision(9);
    text << pattern.rows() << "x" << pattern.columns();
    for (size_t row = 0, entry = 0; entry < pattern.indices().size(); row++) {
        for (; entry < static_cast<size_t>(pattern.offsets()[row + 1]); entry++) {
            text << " (" << row << "," << pattern.indices()[entry] << ")=" << matrix.values()[entry];
        }
    }
    return text.str();
}

}  // namespace spillway::sparse::samples
