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

/** A refusal that the rest of the file could not change, so there is no need to read on. */
class PastLimit : public Error {
public:
    using Error::Error;
};

/** Bytes that are read once, in order. */
class Input {
public:
    virtual ~Input() = default;

    /** Returns fewer bytes than asked only at the end. */
    virtual size_t read(char *bytes, size_t count) = 0;

    /** The whole length, if it is known for a fact. A pipe has none, and a zip member only claims one. */
    virtual std::optional<uint64_t> size() const = 0;

    /** What the file takes on disk, which may be compressed. 0 for a pipe. */
    virtual uint64_t file_bytes() const {
        return size().value_or(0);
    }

    /** Is told how many entries follow, and throws PastLimit if a compressed file is too small for so many. */
    virtual void check_entries(uint64_t /*count*/) const {}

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

/** Input::check_entries, for a compressed one. */
void check_packed_entries(const Input &input, uint64_t count, const std::string &remedy);

/** A file's text, in quotes, made short and safe for a message. */
std::string excerpt(std::string_view text);

/** Changes only ASCII, whatever the locale. */
std::string lower_case(std::string_view text);

}  // namespace spillway::sparse::files

#endif
