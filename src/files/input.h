#ifndef SPILLWAY_FILES_INPUT_H
#define SPILLWAY_FILES_INPUT_H

#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <spillway/sparse/pattern.h>

namespace spillway::sparse::files {

/** Bytes that are read once, in order. */
class Input {
public:
    virtual ~Input() = default;

    /** Returns fewer bytes than asked only at the end. */
    virtual size_t read(char *bytes, size_t count) = 0;

    /** The whole length, if it is known for a fact. A pipe has none, and a zip member only claims one. */
    virtual std::optional<uint64_t> size() const = 0;

    /** For messages. */
    virtual const std::string &name() const = 0;

    [[noreturn]] void fail(const std::string &cause) const;
};

class InputFile final : public Input {
public:
    explicit InputFile(const std::string &file);

    size_t read(char *bytes, size_t count) override;
    std::optional<uint64_t> size() const override;
    const std::string &name() const override;

    /** For a library that does the reading in place of `read`. */
    int descriptor() const;

private:
    std::string path;
    std::unique_ptr<std::FILE, int (*)(std::FILE *)> stream;
    std::optional<uint64_t> length;
};

/** Runs `action`, and puts `path` before any Error from it. */
template<typename Action>
auto with_path(const std::string &path, Action action) {
    try {
        return action();
    } catch (const Error &error) {
        throw Error(path + ": " + error.what());
    }
}

/** Refuses a sparse matrix that is past the limits. */
void check_sides(const std::string &path, int rows, int columns);

/** A file's text, in quotes, made short and safe for a message. */
std::string excerpt(std::string_view text);

/** Changes only ASCII, whatever the locale. */
std::string lower_case(std::string_view text);

}  // namespace spillway::sparse::files

#endif
