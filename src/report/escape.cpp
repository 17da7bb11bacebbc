#include "report/escape.h"

#include <array>
#include <cstdio>

namespace spillway::text {
namespace {

/** The length of the well-formed character at `start`; 0 if there is none. */
size_t utf8_length(const std::string &text, size_t start) {
    const auto byte = [&](size_t i) {
        return start + i < text.size() ? static_cast<unsigned char>(text[start + i]) : 0U;
    };
    const size_t length = byte(0) < 0x80   ? 1
                          : byte(0) < 0xC2 ? 0
                          : byte(0) < 0xE0 ? 2
                          : byte(0) < 0xF0 ? 3
                          : byte(0) < 0xF5 ? 4
                                           : 0;
    unsigned code = byte(0) & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((byte(i) & 0xC0U) != 0x80) {
            return 0;
        }
        code = code << 6U | (byte(i) & 0x3FU);
    }
    const bool is_excluded = (code >= 0xD800 && code <= 0xDFFF) || code == 0xFFFE || code == 0xFFFF || code > 0x10FFFF;
    const bool is_overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
    return is_excluded || is_overlong ? 0 : length;
}

/** Copies `text`, with `rewrite` applied to each ASCII character. */
template<typename Rewrite>
std::string escape(const std::string &text, Rewrite rewrite) {
    std::string result;
    for (size_t i = 0; i < text.size();) {
        const size_t length = utf8_length(text, i);
        result += length == 0 ? "\uFFFD" : length == 1 ? rewrite(text[i]) : text.substr(i, length);
        i += std::max<size_t>(length, 1);
    }
    return result;
}

bool is_control(char c) {
    return c < ' ' || c == '\x7F';
}

}  // namespace

std::string printable(const std::string &name) {
    return escape(name, [](char c) { return is_control(c) ? std::string("\uFFFD") : std::string(1, c); });
}

std::string json_string(const std::string &name) {
    const auto rewrite = [](char c) {
        std::array<char, 8> code{};
        std::snprintf(code.data(), code.size(), is_control(c) || c == '"' || c == '\\' ? "\\u%04x" : "%c", c & 0x7F);
        return std::string(code.data());
    };
    return '"' + escape(name, rewrite) + '"';
}

std::string xml_text(const std::string &name) {
    return escape(printable(name), [](char c) {
        return c == '<' || c == '>' || c == '&' || c == '"' ? "&#" + std::to_string(c) + ";" : std::string(1, c);
    });
}

}  // namespace spillway::text
