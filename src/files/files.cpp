#include <spillway/sparse/files.h>

#include "files/codecs.h"
#include "files/npy.h"
#include "sparse/formats/checks.h"

namespace spillway::sparse {
namespace files {
namespace {

std::string extension_of(const std::string &path) {
    return lower_case(std::filesystem::path(path).extension().string());
}

/** Has `fill` write the file, and reports a failure as the public functions promise to. */
template<typename Fill>
void write_whole(const std::string &path, Fill fill) {
    try {
        OutputFile output(path);
        fill(output);
        output.commit();
    } catch (const WriteError &error) {
        throw Error(error.what());
    }
}

}  // namespace
}  // namespace files

Matrix read_matrix(const std::string &path) {
    files::InputFile file(path);
    const std::string extension = files::extension_of(path);
    if (extension == ".mtx") {
        return files::read_mtx(file);
    }
    if (extension == ".gz" && files::extension_of(std::filesystem::path(path).stem()) == ".mtx") {
        return files::read_gzipped(file, files::read_mtx);
    }
    if (extension == ".npz") {
        return files::read_npz(file);
    }
    if (extension == ".smtx") {
        return files::read_smtx(file);
    }
    if (extension == ".npy") {
        return files::read_npy_nonzeros(file);
    }
    if (extension == ".gz" || extension == ".bz2") {
        file.fail(std::string("unpack it first, with ") + (extension == ".gz" ? "gunzip" : "bunzip2"));
    }
    file.fail("a matrix's name must end in .mtx, .mtx.gz, .npz, .npy or .smtx");
}

void write_matrix(const std::string &path, const Matrix &matrix) {
    const std::string extension = files::extension_of(path);
    if (extension != ".mtx" && extension != ".npz") {
        throw Error(path + ": a matrix is written as .mtx or .npz");
    }
    // Better refused now than when it is read back.
    files::check_sides(path, matrix.pattern().rows(), matrix.pattern().columns());
    files::write_whole(path, [&](OutputFile &output) {
        if (extension == ".mtx") {
            files::write_mtx(output, matrix);
        } else {
            files::write_npz(output, matrix);
        }
        // Trained weights, unlike an array of results, are worth the wait.
        output.secure();
    });
}

Dense read_array(const std::string &path) {
    files::InputFile file(path);
    return files::read_npy(file);
}

Dense read_array(const std::string &path, std::vector<int> &leading) {
    files::InputFile file(path);
    return files::read_npy(file, leading);
}

void write_array(const std::string &path, const Dense &array) {
    write_array(path, array, {array.rows});
}

void write_array(const std::string &path, const Dense &array, const std::vector<int> &leading) {
    files::with_path(path, [&] {
        formats::check_dense(array);
        formats::checked_entries(array.values.size());
    });
    std::vector<int64_t> shape(leading.begin(), leading.end());
    shape.push_back(array.columns);
    if (files::rows_of_shape(path, shape) != array.rows) {
        throw Error(path + ": an array of " + std::to_string(array.rows) + " rows can't have the shape " +
                    files::shape_text(shape));
    }
    files::write_whole(path, [&](OutputFile &output) { files::write_npy(output, shape, array.values); });
}

}  // namespace spillway::sparse
