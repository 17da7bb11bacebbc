#include "report/text.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

namespace spillway::text {
namespace {

size_t characters(const std::string &cell) {
    const auto starts_character = [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80; };
    return static_cast<size_t>(std::count_if(cell.begin(), cell.end(), starts_character));
}

}  // namespace

std::string with_commas(int64_t number) {
    std::string digits = std::to_string(number);
    for (size_t end = digits.size(); end > (number < 0 ? 4U : 3U); end -= 3) {
        digits.insert(end - 3, ",");
    }
    return digits;
}

std::string with_decimals(double number, int decimals) {
    std::ostringstream out;
    out.imbue(std::locale::classic());
    out << std::fixed << std::setprecision(decimals) << number;
    return out.str();
}

std::string aligned(const std::vector<Row> &rows, const std::string &alignments) {
    const auto padded_cells = [&](const Row &row) {
        return row.size() < alignments.size() && !row.empty() ? row.size() - 1 : row.size();
    };
    std::vector<size_t> widths(alignments.size());
    for (const Row &row : rows) {
        for (size_t i = 0; i < padded_cells(row); i++) {
            widths.at(i) = std::max(widths.at(i), characters(printable(row[i])));
        }
    }
    std::string lines;
    for (const Row &row : rows) {
        std::string line;
        for (size_t i = 0; i < row.size(); i++) {
            const std::string cell = printable(row[i]);
            const std::string padding(i < padded_cells(row) ? widths[i] - characters(cell) : 0, ' ');
            line += "  " + (alignments[i] == 'r' ? padding + cell : cell + padding);
        }
        lines += line.erase(line.find_last_not_of(' ') + 1) + '\n';
    }
    return lines;
}

}  // namespace spillway::text
