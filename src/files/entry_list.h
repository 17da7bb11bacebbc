#ifndef SPILLWAY_FILES_ENTRY_LIST_H
#define SPILLWAY_FILES_ENTRY_LIST_H

#include <spillway/sparse/formats.h>

#include "files/input.h"

namespace spillway::sparse::files {

/** A matrix's entries as a reader finds them, in any order. A small compressed file can repeat one entry millions of
 * times, so duplicates are summed on the way whenever the list outgrows the file. The sums are from_coo's, bit for bit.
 */
class EntryList {
public:
    /** `claimed` is how many entries the file says that it has, which is not trusted. */
    EntryList(const Input &source, int rows, int columns, uint64_t claimed = 0);

    /** The place must be within the matrix. */
    void add(int32_t row, int32_t column, float value) {
        if (coo.values.size() == room) {
            make_room();
        }
        append(row, column, value);
    }

    Matrix to_matrix() const;

private:
    void append(int32_t row, int32_t column, float value) {
        coo.row_indices.push_back(row);
        coo.column_indices.push_back(column);
        coo.values.push_back(value);
    }

    void reserve();
    void make_room();
    void sum_duplicates();

    const Input &input;
    Coo coo;
    uint64_t expected;
    size_t room;
};

}  // namespace spillway::sparse::files

#endif
