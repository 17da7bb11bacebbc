#ifndef SPILLWAY_REPORT_FILES_H
#define SPILLWAY_REPORT_FILES_H

#include "support/output_file.h"

namespace spillway::text {

/** Writes `prefix`.txt, `prefix`.json and `prefix`.svg, or throws WriteError. */
inline void write_report(const std::string &prefix, const std::string &table, const std::string &json,
                         const std::string &svg) {
    for (const auto &[extension, contents] : {std::pair(".txt", &table), {".json", &json}, {".svg", &svg}}) {
        try {
            write_file(prefix + extension, *contents);
        } catch (const WriteError &error) {
            throw WriteError(std::string("could not write ") + error.what() +
                             ". Check that its folder exists and is writable.");
        }
    }
}

}  // namespace spillway::text

#endif
