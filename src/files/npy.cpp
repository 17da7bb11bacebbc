#include "files/npy.h"

#include <algorithm>

#include "files/npy_values.h"
#include "files/size_limits.h"
#include "sparse/formats/huge_pages.h"

namespace spillway::sparse::files {
namespace {

/** From a place's number in C order to its number in Fortran order, over the axes between the first and the last. */
size_t middle_in_fortran_order(size_t place, const std::vector<int64_t> &shape) {
    size_t reversed = 0;
    for (size_t axis = shape.size() - 2; axis > 0; axis--) {
        const auto extent = static_cast<size_t>(shape[axis]);
        reversed = reversed * extent + place % extent;
        place /= extent;
    }
    return reversed;
}

/** Fortran order is C order with the axes reversed. Tiles keep both the first and the last in the cache. */
std::vector<float> in_c_order(std::vector<float> values, const NpyHeader &header) {
    if (!header.is_fortran_order || header.shape.size() < 2 || values.empty()) {
        return values;
    }
    constexpr size_t tile = 64;
    const auto first = static_cast<size_t>(header.shape.front());
    const auto last = static_cast<size_t>(header.shape.back());
    const size_t middle = values.size() / first / last;
    std::vector<float> ordered = formats::zeros_on_huge_pages<float>(values.size());
    for (size_t j = 0; j < middle; j++) {
        const size_t stored_j = middle_in_fortran_order(j, header.shape);
        for (size_t start = 0; start < last; start += tile) {
            for (size_t i = 0; i < first; i++) {
                for (size_t k = start; k < std::min(start + tile, last); k++) {
                    ordered[(i * middle + j) * last + k] = values[(k * middle + stored_j) * first + i];
                }
            }
        }
    }
    return ordered;
}

NpyHeader read_array_header(Input &input) {
    NpyHeader header = read_npy_header(input);
    refuse_pickle(input, header);
    return header;
}

NpyHeader read_matrix_header(Input &input) {
    NpyHeader header = read_array_header(input);
    if (header.shape.empty() || header.shape.size() > 2) {
        input.fail("expected one or two dimensions, but the shape is " + shape_text(header.shape));
    }
    return header;
}

Dense read_rows(Input &input, const NpyHeader &header) {
    const int rows = rows_of_shape(input.name(), header.shape);
    NpyValues<float> stored = npy_reals(input, header);
    std::vector<float> values;
    // Only a file's length vouches for the header's count.
    if (input.size()) {
        formats::reserve_huge_pages(values, header.count);
    }
    stored.append_to(values, header.count);
    return {rows, static_cast<int>(header.shape.back()), in_c_order(std::move(values), header)};
}

}  // namespace

int rows_of_shape(const std::string &path, const std::vector<int64_t> &shape) {
    if (shape.empty() || shape.size() > max_dimensions) {
        throw Error(path + ": expected from 1 to " + std::to_string(max_dimensions) + " dimensions, but there are " +
                    std::to_string(shape.size()));
    }
    int64_t rows = 1;
    for (size_t axis = 0; axis + 1 < shape.size(); axis++) {
        if (shape[axis] < 0) {
            throw Error(path + ": an array can't have the shape " + shape_text(shape));
        }
        // Held just past the limit, since a later extent may be 0.
        rows = std::min(rows * shape[axis], max_entries + 1);
    }
    if (rows > max_entries) {
        throw Error(path + ": the shape " + shape_text(shape) + " is past the limit of " + std::to_string(max_entries) +
                    " rows");
    }
    return static_cast<int>(rows);
}

Matrix read_npy_nonzeros(Input &input) {
    const NpyHeader header = read_matrix_header(input);
    Compressed kept{rows_of_shape(input.name(), header.shape), static_cast<int>(header.shape.back()), {0}, {}, {}};
    check_sides(input.name(), kept.rows, kept.columns);
    NpyValues<float> values = npy_reals(input, header);
    const int lines = header.is_fortran_order ? kept.columns : kept.rows;
    const int length = header.is_fortran_order ? kept.rows : kept.columns;
    for (int line = 0; line < lines; line++) {
        for (int index = 0; index < length; index++) {
            if (const float value = values.next(); value != 0) {
                kept.indices.push_back(index);
                kept.values.push_back(value);
            }
        }
        kept.offsets.push_back(static_cast<int32_t>(kept.indices.size()));
    }
    if (header.is_fortran_order) {
        return from_csc(kept);
    }
    return {Pattern(kept.rows, kept.columns, std::move(kept.offsets), std::move(kept.indices)), std::move(kept.values)};
}

Dense read_npy(Input &input) {
    return read_rows(input, read_matrix_header(input));
}

Dense read_npy(Input &input, std::vector<int> &leading) {
    const NpyHeader header = read_array_header(input);
    Dense array = read_rows(input, header);
    leading.assign(header.shape.begin(), header.shape.end() - 1);
    return array;
}

void write_npy(OutputFile &output, const std::vector<int64_t> &shape, const std::vector<float> &values) {
    output.write(npy_header_bytes("f4", shape));
    output.write(bytes_of(values));
}

}  // namespace spillway::sparse::files
