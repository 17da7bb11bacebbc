#include "files/npz.h"

#include <algorithm>

#include "files/npy.h"
#include "files/zip_archive.h"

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
        return read_npy_indices(*input, header);
    }

    std::vector<float> read_reals() const {
        return read_npy_reals(*input, header);
    }

    std::unique_ptr<Input> input;
    NpyHeader header;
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

Coo read_npz_coo(const ZipReader &archive, NpzShape shape, const NpzArray &data) {
    const int64_t count = data.header.shape[0];
    Coo coo{shape.rows, shape.columns, {}, {}, {}};
    if (!archive.has("coords.npy")) {
        coo.row_indices = NpzArray(archive, "row", {count}, "to match data.npy").read_indices();
        coo.column_indices = NpzArray(archive, "col", {count}, "to match data.npy").read_indices();
    } else if (shape.dimensions == 1) {
        coo.column_indices = NpzArray(archive, "coords", {1, count}, "to match data.npy").read_indices();
        coo.row_indices.resize(coo.column_indices.size());
    } else {
        coo.row_indices = NpzArray(archive, "coords", {2, count}, "to match data.npy").read_indices();
        coo.column_indices.assign(coo.row_indices.begin() + count, coo.row_indices.end());
        coo.row_indices.resize(coo.column_indices.size());
    }
    coo.values = data.read_reals();
    return coo;
}

/** Each row of the data is a diagonal, with a value for each of the first columns. Zeros and what falls outside the
 * matrix are padding, which SciPy's tocsr drops too. */
Coo read_npz_dia(const ZipReader &archive, NpzShape shape, const NpzArray &data) {
    const NpzArray diagonals(archive, "offsets", {data.header.shape[0]}, "to match data.npy");
    const std::vector<int32_t> offsets = read_npy_signed_indices(*diagonals.input, diagonals.header);
    std::vector<int32_t> sorted = offsets;
    std::sort(sorted.begin(), sorted.end());
    if (const auto twin = std::adjacent_find(sorted.begin(), sorted.end()); twin != sorted.end()) {
        diagonals.input->fail("diagonal " + std::to_string(*twin) + " is given twice");
    }

    const std::vector<float> values = data.read_reals();
    const int64_t length = data.header.shape[1];
    Coo coo{shape.rows, shape.columns, {}, {}, {}};
    const float *diagonal = values.data();
    for (const int64_t offset : offsets) {
        const int64_t end = std::min({length, int64_t{shape.columns}, shape.rows + offset});
        for (int64_t column = std::max<int64_t>(offset, 0); column < end; column++) {
            if (diagonal[column] != 0) {
                coo.row_indices.push_back(static_cast<int32_t>(column - offset));
                coo.column_indices.push_back(static_cast<int32_t>(column));
                coo.values.push_back(diagonal[column]);
            }
        }
        diagonal += length;
    }
    return coo;
}

/** `Format` is Compressed or Bsr, with an offset for each of `lines` and one more. */
template<typename Format>
Format read_npz_compressed(const ZipReader &archive, Format matrix, int lines, NpzArray &data) {
    const int64_t capacity = data.header.shape[0];
    matrix.offsets = NpzArray(archive, "indptr", {lines + 1}, "to match shape.npy").read_indices();
    NpzArray indices(archive, "indices", {capacity}, "to match data.npy");
    indices.header.spare = static_cast<size_t>(std::max<int64_t>(capacity - matrix.offsets.back(), 0));
    data.header.spare = indices.header.spare;
    matrix.indices = indices.read_indices();
    matrix.values = data.read_reals();
    return matrix;
}

Bsr read_npz_bsr(const ZipReader &archive, NpzShape shape, NpzArray &data) {
    const Block block{static_cast<int>(data.header.shape[1]), static_cast<int>(data.header.shape[2])};
    if (block.rows == 0 || block.columns == 0 || shape.rows % block.rows != 0 || shape.columns % block.columns != 0) {
        data.input->fail("blocks of " + shape_text({block.rows, block.columns}) + " don't divide the shape " +
                         shape_text({shape.rows, shape.columns}));
    }
    return read_npz_compressed(archive, Bsr{shape.rows, shape.columns, block, {}, {}, {}}, shape.rows / block.rows,
                               data);
}

Matrix read_npz_entries(const InputFile &file, const ZipReader &archive, const std::string &format, NpzShape shape,
                        NpzArray &data) {
    if (data.header.shape.size() != (format == "bsr" ? 3 : format == "dia" ? 2 : 1)) {
        data.input->fail("the values of a " + format + " matrix can't have the shape " + shape_text(data.header.shape));
    }
    if (format == "coo" || format == "dia") {
        const Coo coo = format == "coo" ? read_npz_coo(archive, shape, data) : read_npz_dia(archive, shape, data);
        return with_path(file.name(), [&] { return from_coo(coo); });
    }
    if (format == "bsr") {
        const Bsr bsr = read_npz_bsr(archive, shape, data);
        return with_path(file.name(), [&] { return from_bsr(bsr); });
    }
    const bool is_csr = format == "csr";
    const Compressed compressed = read_npz_compressed(archive, Compressed{shape.rows, shape.columns, {}, {}, {}},
                                                      is_csr ? shape.rows : shape.columns, data);
    return with_path(file.name(), [&] { return is_csr ? from_csr(compressed) : from_csc(compressed); });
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
