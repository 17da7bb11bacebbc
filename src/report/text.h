#ifndef SPILLWAY_REPORT_TEXT_H
#define SPILLWAY_REPORT_TEXT_H

/** \file
 * Formats numbers, tables and names for reports. A name that comes from a user, such as a Func's or a path, may hold
 * any bytes, so it is cleaned or escaped before it is printed.
 */

#include <cstdint>
#include <string>
#include <vector>

namespace spillway::text {

/** Returns the name as valid UTF-8 with no control character. Anything else becomes U+FFFD. */
std::string printable(const std::string &name);

std::string xml_text(const std::string &name);

/** Writes a number like "1,234,567". */
std::string with_commas(int64_t number);

std::string with_decimals(double number, int decimals);

using Row = std::vector<std::string>;

/** Lays the rows out as lines of aligned columns. `alignments` has an `l` or an `r` for each. A row may end early, and
 * its last cell then runs on. */
std::string aligned(const std::vector<Row> &rows, const std::string &alignments);

}  // namespace spillway::text

#endif
