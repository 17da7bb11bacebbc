#ifndef SPILLWAY_TEST_FILES_SAMPLES_H
#define SPILLWAY_TEST_FILES_SAMPLES_H

/** \file
 * Makes files for the readers, with none of the library's code.
 */

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include <spillway/sparse/files.h>

namespace spillway::sparse::samples {

/** A new folder, with spaces and accents in its name, that goes when this does. */
class Folder {
public:
    Folder();
    Folder(const Folder &) = delete;
    Folder &operator=(const Folder &) = delete;
    ~Folder();

    std::string path(const std::string &name) const;
    std::vector<std::string> names() const;

    /** These return the path. */
    // @{
    std::string save(const std::string &name, const std::string &bytes) const;
    std::string save_zip(const std::string &name, const std::map<std::string, std::string> &members,
                         bool compress = false) const;
    // @}

private:
    std::string root;
};

std::string load(const std::string &path);

std::string gzipped(const std::string &bytes, int level = 6);

std::string npy_file(const std::string &header, const std::string &data, int version = 1);

/** Values go in the order given, and in the byte order that `type` names. */
template<typename Stored>
std::string npy(const std::string &type, const std::string &shape, const std::vector<Stored> &values,
                bool is_fortran_order = false) {
    std::string data;
    for (const Stored &value : values) {
        std::string bytes(reinterpret_cast<const char *>(&value), sizeof(value));
        if ((type[0] == '>') == (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)) {
            std::reverse(bytes.begin(), bytes.end());
        }
        data += bytes;
    }
    return npy_file("{'descr': '" + type + "', 'fortran_order': " + (is_fortran_order ? "True" : "False") +
                        ", 'shape': " + shape + ", }\n",
                    data);
}

/** Like "2x3 (0,1)=5 (1,0)=-0". Equal for equal matrices, the signs of zeros included. */
std::string describe(const Matrix &matrix);

}  // namespace spillway::sparse::samples

#endif
