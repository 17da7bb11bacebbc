#ifndef SPILLWAY_FILES_TEXT_H
#define SPILLWAY_FILES_TEXT_H

#include <array>
#include <charconv>
#include <vector>

#include "files/input.h"
#include "files/size_limits.h"
#include "sparse/formats/checks.h"

namespace spillway::sparse::files {

/** Reads a text's words and numbers line by line, in bounded memory however long the lines are.
 * Takes UTF-8, or UTF-16 with a byte-order mark, and lines that end in LF, CRLF or CR. */
class TextReader {
public:
    /** Spaces and tabs part words, and so does each of `separators`. */
    explicit TextReader(Input &source, std::string_view separators = "");

    /** From now on, `mark` hides the rest of its line. */
    void start_comments_with(char mark);

    /** Moves on to the next word, over blank lines and comments. Returns false at the end of the text. */
    bool find_word();

    /** Whether this line has another word. */
    bool has_word();

    /** These take the next word of this line, or fail. `what` says what it should be, as in "the row". A
     * word lasts until the next call. */
    // @{
    std::string_view word(const char *what);
    int64_t whole_number(const char *what, int64_t least, int64_t most);
    float real_number(const char *what);
    // @}

    /** Fails if this line has a word after `what`. */
    void end_line(const char *what);

    void skip_rest_of_line();

    /** Names the line of the latest word found. */
    [[noreturn]] void fail(const std::string &cause) const;

private:
    enum class Kind : uint8_t { Word, Space, LineEnd, Comment };
    enum class Encoding { Utf8, Utf16Little, Utf16Big };

    Kind kind_at(size_t place) const;
    /** The length of the next word, if from_chars reads all of it as `number`, and otherwise 0. */
    template<typename Number>
    size_t peek_plain_number(Number &number);
    /** These take a word in any spelling, and say what is wrong with it. */
    // @{
    int64_t any_whole_number(const char *what, int64_t least, int64_t most);
    float any_real_number(const char *what);
    // @}
    float unusual_real_number(std::string_view text, const char *what) const;
    /** has_word, for when a comment or the buffer's end is in the way. */
    bool has_word_further_on();
    /** Reads more text after what is left. Returns false if there is none. */
    bool refill();
    size_t narrow_utf16(char *bytes, size_t count) const;

    Input &input;
    std::array<Kind, 256> kinds = {};
    Encoding encoding = Encoding::Utf8;
    std::vector<char> buffer;
    size_t position = 0;
    size_t filled = 0;
    bool is_at_end = false;
    int64_t line = 1;
    int64_t line_of_word = 1;
};

// What runs for each number of a large file is inline, and looks at each byte once.

inline TextReader::Kind TextReader::kind_at(size_t place) const {
    return kinds[static_cast<unsigned char>(buffer[place])];
}

inline bool TextReader::has_word() {
    for (; position < filled; position++) {
        const Kind kind = kind_at(position);
        if (kind == Kind::Word) {
            line_of_word = line;
            return true;
        }
        if (kind == Kind::LineEnd) {
            return false;
        }
        if (kind == Kind::Comment) {
            break;
        }
    }
    return has_word_further_on();
}

template<typename Number>
size_t TextReader::peek_plain_number(Number &number) {
    if (!has_word()) {
        return 0;
    }
    const char *start = buffer.data() + position;
    const size_t room = std::min(filled - position, max_word_bytes);
    const auto [stop, error] = std::from_chars(start, start + room, number);
    const auto length = static_cast<size_t>(stop - start);
    return error == std::errc() && length < room && kind_at(position + length) != Kind::Word ? length : 0;
}

inline int64_t TextReader::whole_number(const char *what, int64_t least, int64_t most) {
    uint32_t number = 0;
    const size_t length = peek_plain_number(number);
    if (length == 0 || number < least || number > most) {
        return any_whole_number(what, least, most);
    }
    position += length;
    return number;
}

inline float TextReader::real_number(const char *what) {
    // By way of float64, so that the result is what the same number gives from a binary file.
    double number = 0;
    const size_t length = peek_plain_number(number);
    if (length == 0 || formats::overflows_float32(number)) {
        return any_real_number(what);
    }
    position += length;
    return static_cast<float>(number);
}

}  // namespace spillway::sparse::files

#endif
