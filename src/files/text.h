#ifndef SPILLWAY_FILES_TEXT_H
#define SPILLWAY_FILES_TEXT_H

#include <array>
#include <vector>

#include "files/input.h"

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
    /** Reads more text after what is left. Returns false if there is none. */
    bool refill();
    size_t narrow_utf16(char *bytes, size_t count) const;
    float unusual_real_number(std::string_view text, const char *what) const;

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

}  // namespace spillway::sparse::files

#endif
