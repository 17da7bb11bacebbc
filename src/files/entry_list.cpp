#include "files/entry_list.h"

#include <algorithm>
#include <numeric>

#include "sparse/formats/checks.h"
#include "sparse/formats/huge_pages.h"

namespace spillway::sparse::files {
namespace {

constexpr size_t least_room = size_t{1} << 20U;

/** How many float32 terms it can take to spell a float64. */
constexpr ptrdiff_t terms_of_a_double = 3;

struct ListedEntry {
    int32_t row;
    int32_t column;
    float value;

    bool operator<(const ListedEntry &other) const {
        return std::pair(row, column) < std::pair(other.row, other.column);
    }
};

bool rises_strictly(const std::vector<int32_t> &major, const std::vector<int32_t> &minor) {
    for (size_t i = 1; i < major.size(); i++) {
        if (std::pair(major[i], minor[i]) <= std::pair(major[i - 1], minor[i - 1])) {
            return false;
        }
    }
    return true;
}

}  // namespace

EntryList::EntryList(const Input &source, int rows, int columns, uint64_t claimed)
    : input(source), coo{rows, columns, {}, {}, {}}, expected(claimed),
      room(std::max<uint64_t>(least_room, input.file_bytes())) {
    reserve();
}

void EntryList::reserve() {
    const size_t count = std::min<uint64_t>(expected, room);
    formats::reserve_huge_pages(coo.row_indices, count);
    formats::reserve_huge_pages(coo.column_indices, count);
    formats::reserve_huge_pages(coo.values, count);
}

void EntryList::make_room() {
    if (!rises_strictly(coo.row_indices, coo.column_indices) && !rises_strictly(coo.column_indices, coo.row_indices)) {
        sum_duplicates();
    }
    room = std::max(room, 4 * coo.values.size());
    reserve();
}

void EntryList::sum_duplicates() {
    std::vector<ListedEntry> entries(coo.values.size());
    for (size_t i = 0; i < entries.size(); i++) {
        entries[i] = {coo.row_indices[i], coo.column_indices[i], coo.values[i]};
    }
    // Duplicates keep their order, which is the order of their sum.
    std::stable_sort(entries.begin(), entries.end());
    coo.row_indices.clear();
    coo.column_indices.clear();
    coo.values.clear();
    for (auto first = entries.begin(), end = first; first != entries.end(); first = end) {
        end = std::find_if(first, entries.end(), [&](const ListedEntry &entry) { return *first < entry; });
        double sum = std::accumulate(first + 1, end, double{first->value},
                                     [](double so_far, const ListedEntry &entry) { return so_far + entry.value; });
        if (end - first <= terms_of_a_double || formats::overflows_float32(sum)) {
            std::for_each(first, end, [&](const ListedEntry &entry) { append(entry.row, entry.column, entry.value); });
            continue;
        }
        // More duplicates may follow, so the sum is not rounded. It is kept as terms that add up to it exactly.
        do {
            const auto term = static_cast<float>(sum);
            append(first->row, first->column, term);
            sum -= term;
        } while (sum != 0 && std::isfinite(sum));
    }
}

Matrix EntryList::to_matrix() const {
    return with_path(input.name(), [&] { return from_coo(coo); });
}

}  // namespace spillway::sparse::files
