#ifndef SPILLWAY_REPORT_MEASUREMENT_JSON_H
#define SPILLWAY_REPORT_MEASUREMENT_JSON_H

#include <spillway/comparison.h>

#include "report/json.h"

namespace spillway {

inline void to_json(text::Json &json, const Measurement &row) {
    json = {{"pipeline", row.pipeline},
            {"variant", row.variant},
            {"problem", row.problem},
            {"seconds", row.seconds},
            {"scratch_bytes", row.scratch_bytes},
            {"launches", row.launches},
            {"allocations", row.allocations},
            {"compile_seconds", row.compile_seconds}};
}

inline void from_json(const text::Json &json, Measurement &row) {
    row = {json.at("pipeline"),      json.at("variant"),  json.at("problem"),     json.at("seconds"),
           json.at("scratch_bytes"), json.at("launches"), json.at("allocations"), json.at("compile_seconds")};
}

}  // namespace spillway

#endif
