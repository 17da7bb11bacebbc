#ifndef SPILLWAY_REPORT_TEXT_H
#define SPILLWAY_REPORT_TEXT_H

/** \file
 * Numbers, tables and users' words, as text.
 */

#include <cstdint>
#include <string>
#include <vector>

namespace spillway::text {

// How each format keeps a user's words, such as a Func's name or a path, as text.

/** Valid UTF-8 with no control character: anything else becomes U+FFFD. */
std::string printable(const std::string &name);

std::string xml_text(const std::string &name);

/** "1,234,567". */
std::string with_commas(int64_t number);

std::string with_decimals(double number, int decimals);

using Row = std::vector<std::string>;

/** Lines of aligned columns. `alignments` has an `l` or an `r` for each. A row may end early, and its last cell
 * then runs on. */
std::string aligned(const std::vector<Row> &rows, const std::string &alignments);

}  // namespace spillway::text

#endif
