#ifndef SPILLWAY_REPORT_TABLE_H
#define SPILLWAY_REPORT_TABLE_H

#include <cstdint>
#include <string>
#include <vector>

namespace spillway::text {

/** "1,234,567". */
std::string with_commas(int64_t number);

std::string with_decimals(double number, int decimals);

using Row = std::vector<std::string>;

/** Lines of aligned columns. `alignments` has an `l` or an `r` for each. A row may end early, and its last cell
 * then runs on. */
std::string aligned(const std::vector<Row> &rows, const std::string &alignments);

}  // namespace spillway::text

#endif
