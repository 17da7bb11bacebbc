#include "files/npz.h"

#include "files/npy.h"
#include "files/zip_archive.h"

namespace spillway::sparse::files {
namespace {

/** An array whose header has been read, so that its shape can be checked before its data are unpacked. */
struct NpzArray {
    NpzArray(const ZipReader &archive, const std::string &name)
        : input(archive.open(name + ".npy")), header(read_npy_header(*input)) {}

    std::unique_ptr<Input> input;
    NpyHeader header;
};

/** `reason` says where the shape comes from. */
std::vector<int32_t> read_index_array(const ZipReader &archive, const std::string &name,
                                      const std::vector<int64_t> &shape, const std::string &reason) {
    const NpzArray array(archive, name);
    if (array.header.shape != shape) {
        array.input->fail("expected the shape " + shape_text(shape) + ", " + reason + ", but found " +
                          shape_text(array.header.shape));
    }
    return read_npy_indices(*array.input, array.header);
}

std::string read_npz_format(const InputFile &file, const ZipReader &archive) {
    if (!archive.has("format.npy")) {
        file.fail("not a sparse matrix from scipy.sparse.save_npz; save a dense one with numpy.save");
    }
    const NpzArray array(archive, "format");
    std::string format = lower_case(read_npy_word(*array.input, array.header));
    if (format != "csr" && format != "csc" && format != "coo" && format != "bsr") {
        file.fail("the format is " + excerpt(format) + ", not CSR, CSC, COO or BSR; convert it with tocsr()");
    }
    return format;
}

Coo read_npz_coo(const ZipReader &archive, int rows, int columns, const NpzArray &data) {
    const int64_t count = data.header.shape[0];
    Coo coo{rows, columns, {}, {}, {}};
    if (archive.has("coords.npy")) {
        coo.row_indices = read_index_array(archive, "coords", {2, count}, "to match data.npy");
        coo.column_indices.assign(coo.row_indices.begin() + count, coo.row_indices.end());
        coo.row_indices.resize(coo.column_indices.size());
    } else {
        coo.row_indices = read_index_array(archive, "row", {count}, "to match data.npy");
        coo.column_indices = read_index_array(archive, "col", {count}, "to match data.npy");
    }
    coo.values = read_npy_reals(*data.input, data.header);
    return coo;
}

/** `Format` is Compressed or Bsr, with an offset for each of `lines` and one more. */
template<typename Format>
Format read_npz_compressed(const ZipReader &archive, Format matrix, int lines, const NpzArray &data) {
    matrix.offsets = read_index_array(archive, "indptr", {lines + 1}, "to match shape.npy");
    matrix.indices = read_index_array(archive, "indices", {data.header.shape[0]}, "to match data.npy");
    matrix.values = read_npy_reals(*data.input, data.header);
    return matrix;
}

Bsr read_npz_bsr(const ZipReader &archive, int rows, int columns, const NpzArray &data) {
    const Block block{static_cast<int>(data.header.shape[1]), static_cast<int>(data.header.shape[2])};
    if (block.rows == 0 || block.columns == 0 || rows % block.rows != 0 || columns % block.columns != 0) {
        data.input->fail("blocks of " + shape_text({block.rows, block.columns}) + " don't divide the shape " +
                         shape_text({rows, columns}));
    }
    return read_npz_compressed(archive, Bsr{rows, columns, block, {}, {}, {}}, rows / block.rows, data);
}

}  // namespace

Matrix read_npz(const InputFile &file) {
    const ZipReader archive(file);
    const std::string format = read_npz_format(file, archive);
    const std::vector<int32_t> shape = read_index_array(archive, "shape", {2}, "for a matrix's two dimensions");
    const int rows = shape[0];
    const int columns = shape[1];
    check_sides(file.name(), rows, columns);

    const NpzArray data(archive, "data");
    if (data.header.shape.size() != (format == "bsr" ? 3 : 1)) {
        data.input->fail("the values of a " + format + " matrix can't have the shape " + shape_text(data.header.shape));
    }
    if (format == "coo") {
        const Coo coo = read_npz_coo(archive, rows, columns, data);
        return with_path(file.name(), [&] { return from_coo(coo); });
    }
    if (format == "bsr") {
        const Bsr bsr = read_npz_bsr(archive, rows, columns, data);
        return with_path(file.name(), [&] { return from_bsr(bsr); });
    }
    const bool is_csr = format == "csr";
    const Compressed compressed =
        read_npz_compressed(archive, Compressed{rows, columns, {}, {}, {}}, is_csr ? rows : columns, data);
    return with_path(file.name(), [&] { return is_csr ? from_csr(compressed) : from_csc(compressed); });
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
