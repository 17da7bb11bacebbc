#include "files/text.h"

#include <algorithm>
#include <cstring>

namespace spillway::sparse::files {
namespace {

constexpr size_t text_chunk_bytes = size_t{64} << 10U;

/** from_chars, on the whole of a word, which may start with a plus sign. */
template<typename Number>
std::errc parse_number(std::string_view text, Number &number) {
    if (text.size() > 1 && text[0] == '+' && text[1] != '-') {
        text.remove_prefix(1);
    }
    const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return stop == text.data() + text.size() ? error : std::errc::invalid_argument;
}

}  // namespace

TextReader::TextReader(Input &source, std::string_view separators)
    : input(source), buffer(max_word_bytes + text_chunk_bytes) {
    for (const char separator : " \t\f\v" + std::string(separators)) {
        kinds[static_cast<unsigned char>(separator)] = Kind::Space;
    }
    kinds['\n'] = kinds['\r'] = Kind::LineEnd;

    refill();
    const std::string_view start(buffer.data(), filled);
    if (start.substr(0, 3) == "\xEF\xBB\xBF") {
        position = 3;
    } else if (start.substr(0, 2) == "\xFF\xFE" || start.substr(0, 2) == "\xFE\xFF") {
        encoding = start[0] == '\xFF' ? Encoding::Utf16Little : Encoding::Utf16Big;
        filled = narrow_utf16(buffer.data(), filled);
        position = 1;
    }
}

void TextReader::start_comments_with(char mark) {
    kinds[static_cast<unsigned char>(mark)] = Kind::Comment;
}

size_t TextReader::narrow_utf16(char *bytes, size_t count) const {
    if (count % 2 != 0) {
        input.fail("the UTF-16 text is cut short");
    }
    // Outside comments, only ASCII means anything.
    const size_t low = encoding == Encoding::Utf16Little ? 0 : 1;
    for (size_t i = 0; i < count; i += 2) {
        const bool is_ascii = bytes[i + 1 - low] == 0 && static_cast<unsigned char>(bytes[i + low]) < 0x80;
        bytes[i / 2] = is_ascii ? bytes[i + low] : '?';
    }
    return count / 2;
}

bool TextReader::refill() {
    if (is_at_end) {
        return false;
    }
    filled -= position;
    std::memmove(buffer.data(), buffer.data() + position, filled);
    position = 0;
    const size_t found = input.read(buffer.data() + filled, text_chunk_bytes);
    filled += encoding == Encoding::Utf8 ? found : narrow_utf16(buffer.data() + filled, found);
    is_at_end = found < text_chunk_bytes;
    return found > 0;
}

bool TextReader::has_word_further_on() {
    for (bool in_comment = false; position < filled || refill(); position++) {
        const Kind kind = kind_at(position);
        if (kind == Kind::LineEnd) {
            return false;
        }
        if (kind == Kind::Word && !in_comment) {
            line_of_word = line;
            return true;
        }
        in_comment = in_comment || kind == Kind::Comment;
    }
    return false;
}

bool TextReader::find_word() {
    while (!has_word()) {
        if (position == filled) {
            return false;
        }
        if (buffer[position++] == '\r' && (position < filled || refill()) && buffer[position] == '\n') {
            position++;
        }
        line++;
    }
    return true;
}

std::string_view TextReader::word(const char *what) {
    if (!has_word()) {
        fail(std::string(what) + " is missing");
    }
    if (filled - position <= max_word_bytes) {
        refill();
    }
    size_t length = 1;
    while (position + length < filled && kind_at(position + length) == Kind::Word) {
        length++;
    }
    if (length > max_word_bytes) {
        fail("expected " + std::string(what) + ", but found a word of over " + std::to_string(max_word_bytes) +
             " bytes");
    }
    position += length;
    return {buffer.data() + position - length, length};
}

int64_t TextReader::any_whole_number(const char *what, int64_t least, int64_t most) {
    const std::string_view text = word(what);
    int64_t number = 0;
    const std::errc error = parse_number(text, number);
    if (error == std::errc::invalid_argument) {
        fail(std::string(what) + " is " + excerpt(text) + ", which is not a whole number");
    }
    if (error != std::errc() || number < least || number > most) {
        fail(std::string(what) + " is " + excerpt(text) + ", which is outside the limits of " + std::to_string(least) +
             " to " + std::to_string(most));
    }
    return number;
}

float TextReader::any_real_number(const char *what) {
    const std::string_view text = word(what);
    double number = 0;
    if (parse_number(text, number) != std::errc() || formats::overflows_float32(number)) {
        return unusual_real_number(text, what);
    }
    return static_cast<float>(number);
}

float TextReader::unusual_real_number(std::string_view text, const char *what) const {
    // Fortran writes 1.5D+00. The wider type tells a number too small for float64 from one too large.
    std::string respelled = lower_case(text);
    std::replace(respelled.begin(), respelled.end(), 'd', 'e');
    long double number = 0;
    const std::errc error = parse_number(respelled, number);
    if (error == std::errc::invalid_argument) {
        fail(std::string(what) + " is " + excerpt(text) + ", which is not a number like -1234.5 or 1.2e-3");
    }
    if (error != std::errc() || formats::overflows_float32(number) ||
        formats::overflows_float32(static_cast<double>(number))) {
        fail(std::string(what) + " is " + excerpt(text) + ", which is outside the range of float32");
    }
    return static_cast<float>(static_cast<double>(number));
}

void TextReader::end_line(const char *what) {
    if (has_word()) {
        fail("unexpected " + excerpt(word("the end of the line")) + " after " + what);
    }
}

void TextReader::skip_rest_of_line() {
    while ((position < filled || refill()) && kind_at(position) != Kind::LineEnd) {
        position++;
    }
}

void TextReader::fail(const std::string &cause) const {
    throw Error(input.name() + ":" + std::to_string(line_of_word) + ": " + cause);
}

}  // namespace spillway::sparse::files
