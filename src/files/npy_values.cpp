#include "files/npy_values.h"

#include <type_traits>

#include "files/size_limits.h"
#include "sparse/formats/checks.h"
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

template<typename Conversion, typename Stored>
NpyValues<typename Conversion::Result> stream_of(Input &input, const NpyHeader &header, size_t total) {
    const uint64_t bytes = uint64_t{total} * sizeof(Stored);
    if (const std::optional<uint64_t> size = input.size()) {
        check_data_length(input, header, bytes, *size - header.data_offset);
    }
    auto load = [&input, header, total, bytes, done = size_t{0},
                 chunk = std::vector<Stored>()](size_t count, typename Conversion::Result *to) mutable {
        chunk.resize(count);
        const size_t found = count > 0 ? input.read(reinterpret_cast<char *>(chunk.data()), count * sizeof(Stored)) : 0;
        if (found != count * sizeof(Stored)) {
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
        std::transform(chunk.begin(), chunk.end(), to, [](Stored each) { return Conversion::convert(each); });
        done += count;
        // Reaching the end also makes a zip member's checksum count.
        if (char extra = 0; done == total) {
            check_data_length(input, header, bytes, bytes + input.read(&extra, 1));
        }
    };
    return {total, std::move(load)};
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
NpyValues<typename Conversion::Result> stream_by_width(Input &input, const NpyHeader &header) {
    if (header.width == sizeof(Stored)) {
        return stream_of<Conversion, Stored>(input, header, header.count);
    }
    if constexpr (sizeof...(Others) > 0) {
        return stream_by_width<Conversion, Others...>(input, header);
    }
    refuse_type(input, header, "a width that NumPy has");
}

template<typename Conversion>
NpyValues<typename Conversion::Result> stream_of_integers(Input &input, const NpyHeader &header, const char *wanted) {
    if (header.kind == 'i') {
        return stream_by_width<Conversion, int8_t, int16_t, int32_t, int64_t>(input, header);
    }
    if (header.kind == 'u') {
        return stream_by_width<Conversion, uint8_t, uint16_t, uint32_t, uint64_t>(input, header);
    }
    refuse_type(input, header, wanted);
}

}  // namespace

NpyValues<float> npy_reals(Input &input, const NpyHeader &header) {
    if (header.kind == 'f') {
        return stream_by_width<ToReal, StoredHalf, float, double, long double>(input, header);
    }
    if (header.kind == 'b') {
        return stream_by_width<ToReal, StoredBool>(input, header);
    }
    return stream_of_integers<ToReal>(input, header, real_types);
}

NpyValues<int32_t> npy_indices(Input &input, const NpyHeader &header) {
    return stream_of_integers<ToIndex>(input, header, "integers");
}

NpyValues<int32_t> npy_signed_indices(Input &input, const NpyHeader &header) {
    return stream_of_integers<ToSignedIndex>(input, header, "integers");
}

std::string read_npy_word(Input &input, const NpyHeader &header) {
    if ((header.kind != 'S' && header.kind != 'U') || header.count != 1 || header.width > max_word_bytes) {
        refuse_type(input, header, "one short string");
    }
    std::vector<int32_t> letters;
    (header.kind == 'S' ? stream_of<ToIndex, uint8_t> : stream_of<ToIndex, uint32_t>)(input, header, header.width)
        .append_to(letters, header.width);
    std::string word;
    for (size_t i = 0; i < letters.size() && letters[i] != 0; i++) {
        word += letters[i] < 0x80 ? static_cast<char>(letters[i]) : '?';
    }
    return word;
}

void refuse_pickle(const Input &input, const NpyHeader &header) {
    if (header.kind == 'O') {
        refuse_type(input, header, real_types);
    }
}

}  // namespace spillway::sparse::files
