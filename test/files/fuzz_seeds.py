"""Writes the first inputs for fuzz_readers.cpp. usage: fuzz_seeds.py FOLDER"""

import gzip
import io
import sys
import zipfile
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse

MTX, SMTX, NPY, NPZ, MTX_GZ, NPZ_MEMBERS = range(6)


def saved(save, *arguments, **options):
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


def members_of(npz):
    archive = zipfile.ZipFile(io.BytesIO(npz))
    return b"||||".join(Path(name).stem.encode() + b"||||" + archive.read(name) for name in archive.namelist())


def with_spare(matrix):
    matrix.indptr[-1] -= 1
    matrix.data = np.asfortranarray(matrix.data)
    return matrix


def seeds():
    dense = np.array([[0, 1.5, 0, 0], [2, 0, 0, 3], [0, 0, 0, 0], [4, 0, 5, 6]])
    for matrix, symmetry in [(dense, "general"), (dense + dense.T, "symmetric"), (dense - dense.T, "skew-symmetric")]:
        yield MTX, saved(scipy.io.mmwrite, matrix, symmetry=symmetry)
        for field in ["real", "integer", "pattern"]:
            yield MTX, saved(scipy.io.mmwrite, scipy.sparse.coo_array(matrix), field=field, symmetry=symmetry)

    for encoding in ["utf-8", "utf-8-sig", "utf-16"]:
        yield SMTX, "2, 3, 3\r\n0 1 3\n2 0 1\r".encode(encoding)
        yield MTX, "%%MatrixMarket matrix array real general\r\n3 1\r\n+1D-400\r\n-inf\r\nnan".encode(encoding)

    text = b"%%MatrixMarket matrix coordinate pattern general weights\n2 2 2\n1 1 5\n2 1\n"
    yield MTX, text
    yield MTX_GZ, gzip.compress(text, mtime=0)
    yield MTX_GZ, gzip.compress(text[:30], compresslevel=0, mtime=0) + gzip.compress(text[30:], mtime=0)

    for dtype in ["<f2", "<f4", ">f8", "g", "i1", ">i2", "<u4", "<i8", "?"]:
        for order in "CF":
            yield NPY, saved(np.save, dense.astype(dtype, order=order))

    csr = scipy.sparse.csr_array(dense)
    matrices = [csr, csr.tocsc(), csr.tocoo(), csr.tobsr((2, 2)), csr.todia(), csr.astype(bool)]
    matrices += [scipy.sparse.coo_array(dense.reshape(shape)) for shape in [(16,), (2, 2, 4)]]
    matrices += [scipy.sparse.csr_array(dense[1]), with_spare(csr.copy()), with_spare(csr.tobsr((2, 2)))]
    for matrix in matrices:
        for compressed in [False, True]:
            yield NPZ, saved(scipy.sparse.save_npz, matrix, compressed=compressed)
        yield NPZ_MEMBERS, members_of(saved(scipy.sparse.save_npz, matrix))
    coo = csr.tocoo()
    yield NPZ_MEMBERS, members_of(saved(np.savez, format="coo", shape=coo.shape, coords=coo.coords, data=coo.data))


for number, (kind, contents) in enumerate(seeds()):
    Path(sys.argv[1], f"seed-{number}").write_bytes(bytes([kind]) + contents)
