#ifndef SPILLWAY_SPARSE_PATTERN_H
#define SPILLWAY_SPARSE_PATTERN_H

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <vector>

#pragma GCC visibility push(default)
namespace spillway::sparse {

/** Bad input, such as a malformed file or an operand of the wrong shape, or a device that failed. */
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/** The shape of a block of entries. */
struct Block {
    int rows = 1;
    int columns = 1;
};

/** The positions of a matrix's stored entries, by row and then by column. That is the order of every
 * array of values. A pattern never changes, and its copies share their storage. */
class Pattern {
public:
    /** Row r holds the entries from `offsets[r]` up to `offsets[r + 1]`, and its columns must rise.
     * from_csr, in formats.h, takes any order, and duplicates. */
    Pattern(int rows, int columns, std::vector<int32_t> offsets, std::vector<int32_t> indices);

    int rows() const;
    int columns() const;
    int nonzeros() const;
    const std::vector<int32_t> &offsets() const;
    const std::vector<int32_t> &indices() const;

    bool operator==(const Pattern &other) const;
    bool operator!=(const Pattern &other) const;

    // Declared so that a moved-from pattern stays whole.
    Pattern(const Pattern &) = default;
    Pattern &operator=(const Pattern &) = default;

private:
    struct Contents;
    std::shared_ptr<const Contents> contents;
};

}  // namespace spillway::sparse
#pragma GCC visibility pop

#endif
