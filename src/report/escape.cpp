#include "report/text.h"

#include "report/json.h"

namespace spillway::text {

std::string printable(const std::string &name) {
    const auto valid = Json::parse(written(name)).get<std::string>();
    std::string shown;
    for (size_t i = 0; i < valid.size(); i++) {
        // XML has no place for these two.
        const bool is_noncharacter = valid.compare(i, 3, "\uFFFE") == 0 || valid.compare(i, 3, "\uFFFF") == 0;
        const bool is_control = static_cast<unsigned char>(valid[i]) < ' ' || valid[i] == '\x7F';
        shown += is_noncharacter || is_control ? "\uFFFD" : valid.substr(i, 1);
        i += is_noncharacter ? 2 : 0;
    }
    return shown;
}

std::string xml_text(const std::string &name) {
    std::string escaped;
    for (const char c : printable(name)) {
        escaped += c == '<' || c == '>' || c == '&' || c == '"' ? "&#" + std::to_string(c) + ";" : std::string(1, c);
    }
    return escaped;
}

}  // namespace spillway::text
