#ifndef SPILLWAY_SUPPORT_OUTPUT_FILE_H
#define SPILLWAY_SUPPORT_OUTPUT_FILE_H

#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace spillway {

/** Says the path and the cause. */
class WriteError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/** A file that appears whole, at `commit`, or not at all. It takes the permissions of the file that it
 * replaces, and a symbolic link to that stays a link. A pipe or a device is written to directly. */
class OutputFile {
public:
    explicit OutputFile(std::string file);
    OutputFile(const OutputFile &) = delete;
    OutputFile &operator=(const OutputFile &) = delete;
    ~OutputFile();

    /** Unbuffered. */
    void write(std::string_view bytes);

    /** Waits for the disk if there is an earlier file, so that a power cut after `commit` can't lose both. */
    void secure() const;

    void commit();

    [[noreturn]] void fail(const std::string &cause) const;

private:
    void check(bool succeeded) const;
    void open_temporary(mode_t mode);
    void inherit_permissions() const;
    std::filesystem::path unused_name() const;

    std::string path;
    std::filesystem::path target;     // after links; empty if the writes go straight to `path`
    std::filesystem::path temporary;  // empty while it has no name
    int descriptor = -1;
};

void write_file(const std::string &path, std::string_view bytes);

template<typename Value>
std::string_view bytes_of(const std::vector<Value> &values) {
    return {reinterpret_cast<const char *>(values.data()), values.size() * sizeof(Value)};
}

}  // namespace spillway

#endif
