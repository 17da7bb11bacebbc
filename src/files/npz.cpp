#include "files/codecs.h"

#include <algorithm>

#include "files/entry_list.h"
#include "files/npy_values.h"
#include "files/size_limits.h"
#include "files/zip_archive.h"
#include "sparse/formats/checks.h"

namespace spillway::sparse::files {
namespace {

/** An array whose header has been read, so that its shape can be checked before its data are unpacked. */
struct NpzArray {
    NpzArray(const ZipReader &archive, const std::string &name)
        : input(archive.open(name + ".npy")), header(read_npy_header(*input)) {}

    /** `reason` says where the shape comes from. */
    NpzArray(const ZipReader &archive, const std::string &name, const std::vector<int64_t> &shape,
             const std::string &reason)
        : NpzArray(archive, name) {
        if (header.shape != shape) {
            input->fail("expected the shape " + shape_text(shape) + ", " + reason + ", but found " +
                        shape_text(header.shape));
        }
    }

    std::vector<int32_t> read_indices() const {
        std::vector<int32_t> values;
        npy_indices(*input, header).append_to(values, header.count);
        return values;
    }

    NpyValues<float> reals() const {
        return npy_reals(*input, header);
    }

    std::unique_ptr<Input> input;
    NpyHeader header;
};

/** An array of indices, each of which is checked as it is taken. */
class NpzIndices {
public:
    NpzIndices(const InputFile &source, NpzArray stored)
        : file(source), array(std::move(stored)), values(npy_indices(*array.input, array.header)) {}

    /** `axis` is "row", "column" or the like, of which there are `extent`. */
    int32_t next(int extent, const char *axis, size_t entry) {
        const int32_t index = values.next();
        if (index >= extent) {
            // If the cause is damage, the checksum at the end will say so.
            values.finish();
            with_path(file.name(), [&] { formats::refuse_index(index, extent, axis, entry); });
        }
        return index;
    }

    const InputFile &file;
    NpzArray array;
    NpyValues<int32_t> values;
};

/** A vector is one row. */
struct NpzShape {
    int rows;
    int columns;
    int dimensions;
};

std::string read_npz_format(const InputFile &file, const ZipReader &archive) {
    if (!archive.has("format.npy")) {
        file.fail("not a sparse matrix from scipy.sparse.save_npz; save a dense one with numpy.save");
    }
    const NpzArray array(archive, "format");
    std::string format = lower_case(read_npy_word(*array.input, array.header));
    if (format != "csr" && format != "csc" && format != "coo" && format != "bsr" && format != "dia") {
        file.fail("the format is " + excerpt(format) + ", not CSR, CSC, COO, BSR or DIA; convert it with tocsr()");
    }
    return format;
}

NpzShape read_npz_shape(const ZipReader &archive, const std::string &format) {
    if ((format == "csr" || format == "coo") && NpzArray(archive, "shape").header.count == 1) {
        return {1, NpzArray(archive, "shape", {1}, "for a vector's one dimension").read_indices()[0], 1};
    }
    const std::vector<int32_t> sides = NpzArray(archive, "shape", {2}, "for a matrix's two dimensions").read_indices();
    return {sides[0], sides[1], 2};
}

Matrix read_npz_coo(const InputFile &file, const ZipReader &archive, NpzShape shape, const NpzArray &data) {
    const size_t count = data.header.count;
    data.input->check_entries(count);
    const bool has_coords = archive.has("coords.npy");
    const bool is_vector = has_coords && shape.dimensions == 1;
    const auto open = [&](const std::string &name) {
        const int64_t length = data.header.shape[0];
        return NpzIndices(file, has_coords
                                    ? NpzArray(archive, "coords", {shape.dimensions, length}, "to match data.npy")
                                    : NpzArray(archive, name, {length}, "to match data.npy"));
    };
    // coords.npy has all of the rows and then all of the columns, or in Fortran order, each row beside its column.
    NpzIndices rows = open("row");
    std::optional<NpzIndices> apart;
    if (!has_coords || !(is_vector || rows.array.header.is_fortran_order)) {
        apart.emplace(open("col")).values.skip(has_coords ? count : 0);
    }
    NpzIndices &columns = apart ? *apart : rows;
    NpyValues<float> values = data.reals();
    EntryList entries(file, shape.rows, shape.columns, count);
    for (size_t entry = 0; entry < count; entry++) {
        const int32_t row = is_vector ? 0 : rows.next(shape.rows, "row", entry);
        const int32_t column = columns.next(shape.columns, "column", entry);
        entries.add(row, column, values.next());
    }
    return entries.to_matrix();
}

/** Twins are looked for each time that the list doubles, since a small file can hold millions of them. */
std::vector<int32_t> read_diagonal_offsets(const NpzArray &array) {
    NpyValues<int32_t> values = npy_signed_indices(*array.input, array.header);
    std::vector<int32_t> offsets;
    while (offsets.size() < array.header.count) {
        values.append_to(offsets, std::min(array.header.count - offsets.size(), offsets.size() + 1024));
        std::vector<int32_t> sorted = offsets;
        std::sort(sorted.begin(), sorted.end());
        if (const auto twin = std::adjacent_find(sorted.begin(), sorted.end()); twin != sorted.end()) {
            array.input->fail("diagonal " + std::to_string(*twin) + " is given twice");
        }
    }
    return offsets;
}

/** Each row of the data is a diagonal, with a value for each of the first columns. Zeros and what falls outside the
 * matrix are padding, which SciPy's tocsr drops too. */
template<typename Visit>
void visit_diagonals(const NpzArray &data, const std::vector<int32_t> &offsets, NpzShape shape, Visit visit) {
    NpyValues<float> values = data.reals();
    const bool is_by_column = data.header.is_fortran_order;
    const int64_t lines = data.header.count == 0 ? 0 : data.header.shape[is_by_column ? 1 : 0];
    const int64_t length = data.header.shape[is_by_column ? 0 : 1];
    for (int64_t line = 0; line < lines; line++) {
        for (int64_t index = 0; index < length; index++) {
            if (const float value = values.next(); value != 0) {
                const int64_t column = is_by_column ? line : index;
                const int64_t row = column - offsets[static_cast<size_t>(is_by_column ? index : line)];
                if (row >= 0 && row < shape.rows && column < shape.columns) {
                    visit(static_cast<int32_t>(row), static_cast<int32_t>(column), value);
                }
            }
        }
    }
}

Matrix read_npz_dia(const InputFile &file, const ZipReader &archive, NpzShape shape, const NpzArray &data) {
    const std::vector<int32_t> offsets =
        read_diagonal_offsets(NpzArray(archive, "offsets", {data.header.shape[0]}, "to match data.npy"));
    // No header says how much is padding, so a file that may be past the limit is counted before any of it is kept.
    uint64_t count = 0;
    if (const uint64_t limit = max_packed_entries(file.file_bytes()); data.header.count > limit) {
        visit_diagonals(NpzArray(archive, "data"), offsets, shape, [&](int32_t, int32_t, float) {
            if (++count > limit) {
                data.input->check_entries(count);
            }
        });
    }
    EntryList entries(file, shape.rows, shape.columns, count);
    visit_diagonals(data, offsets, shape,
                    [&](int32_t row, int32_t column, float value) { entries.add(row, column, value); });
    return entries.to_matrix();
}

/** What CSR, CSC and BSR share: lines, each with the indices of its entries or blocks. */
class NpzLines {
public:
    /** Tells `data` which of its places are spare. */
    NpzLines(const InputFile &file, const ZipReader &archive, int lines, const char *axis, NpzArray &data)
        : offsets(NpzArray(archive, "indptr", {lines + 1}, "to match shape.npy").read_indices()),
          capacity(static_cast<size_t>(data.header.shape[0])),
          used(std::min(capacity, static_cast<size_t>(offsets.back()))),
          entries(used > 0 ? data.header.count / capacity * used : 0), indices(file, open_indices(archive, data)) {
        with_path(file.name(), [&] { formats::check_offsets(offsets, lines, axis, used); });
        data.input->check_entries(entries);
        data.header.spare = capacity - used;
    }

    /** Calls `visit` with the line and the index of each place in use, in the file's order. */
    template<typename Visit>
    void visit_places(int extent, const char *axis, Visit visit) {
        for (size_t line = 0, place = 0; place < used; line++) {
            for (; place < static_cast<size_t>(offsets[line + 1]); place++) {
                visit(static_cast<int32_t>(line), indices.next(extent, axis, place));
            }
        }
        indices.values.finish();
    }

    const std::vector<int32_t> offsets;
    const size_t capacity, used, entries;

private:
    NpzArray open_indices(const ZipReader &archive, const NpzArray &data) const {
        NpzArray array(archive, "indices", {data.header.shape[0]}, "to match data.npy");
        array.header.spare = capacity - used;
        return array;
    }

    NpzIndices indices;
};

Matrix read_npz_compressed(const InputFile &file, const ZipReader &archive, NpzShape shape, bool is_csr,
                           NpzArray &data) {
    NpzLines lines(file, archive, is_csr ? shape.rows : shape.columns, is_csr ? "row" : "column", data);
    NpyValues<float> values = data.reals();
    EntryList entries(file, shape.rows, shape.columns, lines.entries);
    lines.visit_places(
        is_csr ? shape.columns : shape.rows, is_csr ? "column" : "row",
        [&](int32_t line, int32_t index) { entries.add(is_csr ? line : index, is_csr ? index : line, values.next()); });
    values.finish();
    return entries.to_matrix();
}

Matrix read_npz_bsr(const InputFile &file, const ZipReader &archive, NpzShape shape, NpzArray &data) {
    const Block block{static_cast<int>(data.header.shape[1]), static_cast<int>(data.header.shape[2])};
    if (block.rows == 0 || block.columns == 0 || shape.rows % block.rows != 0 || shape.columns % block.columns != 0) {
        data.input->fail("blocks of " + shape_text({block.rows, block.columns}) + " don't divide the shape " +
                         shape_text({shape.rows, shape.columns}));
    }
    NpzLines lines(file, archive, shape.rows / block.rows, "block row", data);
    NpyValues<float> values = data.reals();
    EntryList entries(file, shape.rows, shape.columns, lines.entries);
    // Fortran order has the first value of every block, then the second of every block, and so on.
    const bool is_interleaved = data.header.is_fortran_order && int64_t{block.rows} * block.columns > 1;
    std::vector<std::pair<int32_t, int32_t>> corners;
    lines.visit_places(shape.columns / block.columns, "block column", [&](int32_t line, int32_t index) {
        if (is_interleaved) {
            corners.emplace_back(line * block.rows, index * block.columns);
            return;
        }
        for (int down = 0; down < block.rows; down++) {
            for (int across = 0; across < block.columns; across++) {
                entries.add(line * block.rows + down, index * block.columns + across, values.next());
            }
        }
    });
    for (int across = 0; !corners.empty() && across < block.columns; across++) {
        for (int down = 0; down < block.rows; down++) {
            for (const auto &[row, column] : corners) {
                entries.add(row + down, column + across, values.next());
            }
            values.skip(data.header.spare);
        }
    }
    values.finish();
    return entries.to_matrix();
}

Matrix read_npz_entries(const InputFile &file, const ZipReader &archive, const std::string &format, NpzShape shape,
                        NpzArray &data) {
    if (data.header.shape.size() != (format == "bsr" ? 3 : format == "dia" ? 2 : 1)) {
        data.input->fail("the values of a " + format + " matrix can't have the shape " + shape_text(data.header.shape));
    }
    if (format == "csr" || format == "csc") {
        return read_npz_compressed(file, archive, shape, format == "csr", data);
    }
    if (format == "bsr") {
        return read_npz_bsr(file, archive, shape, data);
    }
    return format == "coo" ? read_npz_coo(file, archive, shape, data) : read_npz_dia(file, archive, shape, data);
}

}  // namespace

Matrix read_npz(const InputFile &file) {
    const ZipReader archive(file);
    const std::string format = read_npz_format(file, archive);
    const NpzShape shape = read_npz_shape(archive, format);
    check_sides(file.name(), shape.rows, shape.columns);

    NpzArray data(archive, "data");
    Matrix matrix = read_npz_entries(file, archive, format, shape, data);
    if (data.header.kind == 'b') {
        // Duplicates have been summed as numbers, but True + True is True.
        const int count = matrix.pattern().nonzeros();
        matrix.edit([&](float *values) {
            std::replace_if(
                values, values + count, [](float sum) { return sum > 1; }, 1.0F);
        });
    }
    return matrix;
}

void write_npz(OutputFile &output, const Matrix &matrix) {
    const Pattern &pattern = matrix.pattern();
    const std::vector<int64_t> shape = {pattern.rows(), pattern.columns()};
    write_zip(output, {{"indices.npy", npy_header_bytes("i4", {pattern.nonzeros()}), bytes_of(pattern.indices())},
                       {"indptr.npy", npy_header_bytes("i4", {shape[0] + 1}), bytes_of(pattern.offsets())},
                       {"format.npy", npy_header_bytes("S3", {}), "csr"},
                       {"shape.npy", npy_header_bytes("i8", {2}), bytes_of(shape)},
                       {"data.npy", npy_header_bytes("f4", {pattern.nonzeros()}), bytes_of(matrix.values())}});
}

}  // namespace spillway::sparse::files
