#ifndef SPILLWAY_REPORT_JSON_H
#define SPILLWAY_REPORT_JSON_H

#include <nlohmann/json.hpp>

namespace spillway::text {

using Json = nlohmann::ordered_json;

/** Bytes of a user's words that are not UTF-8 become U+FFFD. */
inline std::string written(const Json &json) {
    return json.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace spillway::text

#endif
