#include "files/npy.h"

#include <algorithm>
#include <type_traits>

#include "files/size_limits.h"
#include "sparse/formats/checks.h"
#include "sparse/formats/huge_pages.h"
#include "support/half.h"

namespace spillway::sparse::files {
namespace {

constexpr const char *real_types = "floats, integers or booleans";

struct StoredHalf {
    uint16_t bits;
};

struct StoredBool {
    uint8_t byte;
};

/** Conversions from what a file stores. `fits` is false for a value that `convert` must not get. */
struct ToReal {
    using Result = float;
    static constexpr const char *misfit = "is outside the range of float32";

    template<typename Stored>
    static bool fits(Stored value) {
        if constexpr (std::is_floating_point_v<Stored> && sizeof(Stored) > sizeof(float)) {
            return !formats::overflows_float32(value);
        }
        return true;
    }

    template<typename Stored>
    static float convert(Stored value) {
        return static_cast<float>(value);
    }

    static float convert(StoredHalf value) {
        return from_float16(value.bits);
    }

    static float convert(StoredBool value) {
        return value.byte != 0 ? 1.0F : 0.0F;
    }
};

struct ToIndex {
    using Result = int32_t;
    static constexpr const char *misfit = "is outside the limits of 0 to 2147483647";

    template<typename Stored>
    static bool fits(Stored value) {
        return static_cast<uint64_t>(value) <= uint64_t{INT32_MAX};
    }

    template<typename Stored>
    static int32_t convert(Stored value) {
        return static_cast<int32_t>(value);
    }
};

struct ToSignedIndex : ToIndex {
    static constexpr const char *misfit = "is outside the limits of -2147483648 to 2147483647";

    template<typename Stored>
    static bool fits(Stored value) {
        if constexpr (std::is_signed_v<Stored>) {
            return value == static_cast<Stored>(convert(value));
        }
        return ToIndex::fits(value);
    }
};

void check_data_length(const Input &input, const NpyHeader &header, uint64_t expected, uint64_t found) {
    if (found < expected) {
        input.fail("the data are cut short: the shape " + shape_text(header.shape) + " needs " +
                   std::to_string(expected) + " bytes, but there are " + std::to_string(found));
    }
    if (found > expected) {
        input.fail("there are more data than the shape " + shape_text(header.shape) + " needs");
    }
}

template<typename Stored>
void swap_bytes(Stored *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        auto *bytes = reinterpret_cast<char *>(values + i);
        std::reverse(bytes, bytes + sizeof(Stored));
    }
}

size_t count_in_use(const NpyHeader &header) {
    return header.spare == 0 ? header.count
                             : header.count - header.count / static_cast<size_t>(header.shape.front()) * header.spare;
}

/** Spare places may hold what no conversion takes. `chunk` starts at the file's value number `start`. */
template<typename Stored>
void clear_spare_places(std::vector<Stored> &chunk, size_t start, const NpyHeader &header) {
    const auto extent = static_cast<size_t>(header.shape.front());
    const size_t in_use = count_in_use(header);
    for (size_t i = start; i < start + chunk.size(); i++) {
        if (header.is_fortran_order ? i % extent >= extent - header.spare : i >= in_use) {
            chunk[i - start] = {};
        }
    }
}

/** Memory follows the bytes that are there, not the header's count of them. */
template<typename Conversion, typename Stored>
std::vector<typename Conversion::Result> read_stored(Input &input, const NpyHeader &header, size_t count) {
    const uint64_t bytes = uint64_t{count} * sizeof(Stored);
    std::vector<typename Conversion::Result> values;
    if (const std::optional<uint64_t> size = input.size()) {
        check_data_length(input, header, bytes, *size - header.data_offset);
        formats::reserve_huge_pages(values, count);
    }
    std::vector<Stored> chunk(std::min(count, (size_t{128} << 10U) / sizeof(Stored)));
    for (size_t done = 0; done < count; done += chunk.size()) {
        chunk.resize(std::min(chunk.size(), count - done));
        const size_t found = input.read(reinterpret_cast<char *>(chunk.data()), chunk.size() * sizeof(Stored));
        if (found != chunk.size() * sizeof(Stored)) {
            check_data_length(input, header, bytes, done * sizeof(Stored) + found);
        }
        if (header.is_swapped) {
            swap_bytes(chunk.data(), chunk.size());
        }
        if (header.spare > 0) {
            clear_spare_places(chunk, done, header);
        }
        const auto misfit =
            std::find_if(chunk.begin(), chunk.end(), [](Stored each) { return !Conversion::fits(each); });
        if (misfit != chunk.end()) {
            input.fail("value " + std::to_string(done + static_cast<size_t>(misfit - chunk.begin())) +
                       " (counting from 0) " + Conversion::misfit);
        }
        values.resize(done + chunk.size());
        std::transform(chunk.begin(), chunk.end(), &values[done],
                       [](Stored each) { return Conversion::convert(each); });
    }
    // Reaching the end also makes a zip member's checksum count.
    char extra = 0;
    check_data_length(input, header, bytes, bytes + input.read(&extra, 1));
    return values;
}

[[noreturn]] void refuse_type(const Input &input, const NpyHeader &header, const std::string &wanted) {
    if (header.kind == 'c') {
        input.fail("the values are complex, and only real ones can be read");
    }
    const char *hint = ", a pickle; save a sparse matrix with scipy.sparse.save_npz, or call toarray() first";
    input.fail("expected " + wanted + ", but the type is " + excerpt(header.type) + (header.kind == 'O' ? hint : ""));
}

/** Reads the first of the types that has the header's width. */
template<typename Conversion, typename Stored, typename... Others>
std::vector<typename Conversion::Result> read_by_width(Input &input, const NpyHeader &header) {
    if (header.width == sizeof(Stored)) {
        return read_stored<Conversion, Stored>(input, header, header.count);
    }
    if constexpr (sizeof...(Others) > 0) {
        return read_by_width<Conversion, Others...>(input, header);
    }
    refuse_type(input, header, "a width that NumPy has");
}

template<typename Conversion>
std::vector<typename Conversion::Result> read_integers(Input &input, const NpyHeader &header, const char *wanted) {
    if (header.kind == 'i') {
        return read_by_width<Conversion, int8_t, int16_t, int32_t, int64_t>(input, header);
    }
    if (header.kind == 'u') {
        return read_by_width<Conversion, uint8_t, uint16_t, uint32_t, uint64_t>(input, header);
    }
    refuse_type(input, header, wanted);
}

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
template<typename Value>
std::vector<Value> in_c_order(std::vector<Value> values, const NpyHeader &header) {
    if (!header.is_fortran_order || header.shape.size() < 2 || values.empty()) {
        return values;
    }
    constexpr size_t tile = 64;
    const auto first = static_cast<size_t>(header.shape.front());
    const auto last = static_cast<size_t>(header.shape.back());
    const size_t middle = values.size() / first / last;
    std::vector<Value> ordered = formats::zeros_on_huge_pages<Value>(values.size());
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

template<typename Value>
std::vector<Value> as_used(std::vector<Value> stored, const NpyHeader &header) {
    std::vector<Value> values = in_c_order(std::move(stored), header);
    values.resize(count_in_use(header));
    return values;
}

NpyHeader read_array_header(Input &input) {
    NpyHeader header = read_npy_header(input);
    // numpy.save makes a sparse matrix one object with no dimensions, and its type says more than its shape.
    if (header.kind == 'O') {
        refuse_type(input, header, real_types);
    }
    return header;
}

Dense read_rows(Input &input, const NpyHeader &header) {
    const int rows = rows_of_shape(input.name(), header.shape);
    return {rows, static_cast<int>(header.shape.back()), read_npy_reals(input, header)};
}

}  // namespace

std::vector<float> read_npy_reals(Input &input, const NpyHeader &header) {
    if (header.kind == 'f') {
        return as_used(read_by_width<ToReal, StoredHalf, float, double, long double>(input, header), header);
    }
    if (header.kind == 'b') {
        return as_used(read_by_width<ToReal, StoredBool>(input, header), header);
    }
    return as_used(read_integers<ToReal>(input, header, real_types), header);
}

std::vector<int32_t> read_npy_indices(Input &input, const NpyHeader &header) {
    return as_used(read_integers<ToIndex>(input, header, "integers"), header);
}

std::vector<int32_t> read_npy_signed_indices(Input &input, const NpyHeader &header) {
    return as_used(read_integers<ToSignedIndex>(input, header, "integers"), header);
}

std::string read_npy_word(Input &input, const NpyHeader &header) {
    if ((header.kind != 'S' && header.kind != 'U') || header.count != 1 || header.width > max_word_bytes) {
        refuse_type(input, header, "one short string");
    }
    const std::vector<int32_t> letters = header.kind == 'S'
                                             ? read_stored<ToIndex, uint8_t>(input, header, header.width)
                                             : read_stored<ToIndex, uint32_t>(input, header, header.width);
    std::string word;
    for (size_t i = 0; i < letters.size() && letters[i] != 0; i++) {
        word += letters[i] < 0x80 ? static_cast<char>(letters[i]) : '?';
    }
    return word;
}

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

Dense read_npy(Input &input) {
    const NpyHeader header = read_array_header(input);
    if (header.shape.empty() || header.shape.size() > 2) {
        input.fail("expected one or two dimensions, but the shape is " + shape_text(header.shape));
    }
    return read_rows(input, header);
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
