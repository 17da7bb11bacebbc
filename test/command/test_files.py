"""We read what SciPy and NumPy write, and they read what we write. Small integers keep every sum exact."""

import gzip
import io
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

W = np.array([[0, 2, 0, 0, 1, 0], [0, 0, 0, 0, 0, 0], [3, 0, 0, 7, 0, 4], [0, 5, 6, 0, 0, 0]])
X = np.arange(18).reshape(3, 6)
REAL_TYPES = ["<f2", ">f2", "<f4", ">f4", "<f8", ">f8", "g", "i1", "<i2", ">i4", "<i8", "u1", ">u2", "<u4", ">u8", "?"]


def as_read(spillway, weights, columns=W.shape[1]):
    return spillway.forward(weights, np.eye(columns)).T


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("dtype", [float, int])
@pytest.mark.parametrize("form", [np.array, scipy.sparse.coo_array])
def test_matrix_market(spillway, form, dtype, symmetry):
    square = W[:, :4]
    w = {"general": W, "symmetric": square + square.T, "skew-symmetric": square - square.T}[symmetry]
    scipy.io.mmwrite("w.mtx", form(w.astype(dtype)), symmetry=symmetry, comment="a comment")
    assert_array_equal(as_read(spillway, "w.mtx", w.shape[1]), w)


def test_a_file_with_no_values_gets_ones(spillway):
    csr = scipy.sparse.csr_array(W)
    scipy.io.mmwrite("w.mtx", csr, field="pattern")
    Path("w.smtx").write_text(f"4, 6, {csr.nnz}\n{' '.join(map(str, csr.indptr))}\n{' '.join(map(str, csr.indices))}\n")
    assert_array_equal(as_read(spillway, "w.mtx"), W != 0)
    assert_array_equal(as_read(spillway, "w.smtx"), W != 0)


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), id="notepad"),
        pytest.param(lambda text: text.replace("\n", "\r\n").encode("utf-16"), id="powershell"),
        pytest.param(lambda text: text.replace("\n", "\r").upper().encode(), id="upper-case-cr"),
        pytest.param(lambda text: text.replace(" ", "\t").replace("\n", "\n\n  ").encode(), id="typed"),
    ],
)
def test_text_as_people_save_it(spillway, save):
    clean = io.BytesIO()
    scipy.io.mmwrite(clean, scipy.sparse.coo_array(W))
    path = Path("mes données", "poids é $1.MTX")
    path.parent.mkdir()
    path.write_bytes(save(clean.getvalue().decode()))
    assert_array_equal(as_read(spillway, path), W)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "?"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia"])
def test_npz(spillway, form, dtype, compressed):
    w = scipy.sparse.csr_array(W.astype(dtype))
    scipy.sparse.save_npz("w.npz", w.tobsr((2, 3)) if form == "bsr" else w.asformat(form), compressed=compressed)
    assert_array_equal(as_read(spillway, "w.npz"), w.toarray())


def assert_is_read_as(spillway, weights, matrix):
    """The values, and by way of dW, which of the zeros are entries."""
    expected = scipy.sparse.csr_array(matrix.reshape(-1, matrix.shape[-1]))
    expected.sum_duplicates()
    rows, columns = expected.shape
    assert_array_equal(as_read(spillway, weights, columns), expected.toarray())
    dw = scipy.sparse.load_npz(spillway.grad_w(weights, np.ones((1, columns)), np.ones((1, rows))))
    assert_array_equal(dw.indptr, expected.indptr)
    assert_array_equal(dw.indices, expected.indices)


@pytest.mark.parametrize(("name", "pack"), [("w.mtx", bytes), ("w.mtx.gz", gzip.compress)])
@pytest.mark.parametrize("kind", ["real general", "real symmetric weights", "pattern general"])
def test_odd_matrix_market_as_scipy_reads_it(spillway, kind, name, pack):
    Path(name).write_bytes(pack(f"%%MatrixMarket matrix coordinate {kind}\n3 3 3\n2 1 5\n3 3 0\n2 1 2\n".encode()))
    assert_is_read_as(spillway, name, scipy.io.mmread(name))


@pytest.mark.parametrize(
    "matrix",
    [
        pytest.param(scipy.sparse.dia_array((X, [0, -2, 3]), shape=(4, 5)), id="long-diagonals"),
        pytest.param(scipy.sparse.dia_array((X, [0, -2, 30]), shape=(9, 8)), id="short-diagonals"),
        pytest.param(scipy.sparse.dia_array((3, 4)), id="no-diagonals"),
        pytest.param(scipy.sparse.coo_array(W[2]), id="coo-vector"),
        pytest.param(scipy.sparse.csr_array(W[2]), id="csr-vector"),
        pytest.param(scipy.sparse.coo_array(([True, True, False], ([0, 0, 1], [1, 1, 0]))), id="boolean-duplicates"),
    ],
)
def test_odd_npz_as_scipy_reads_it(spillway, matrix):
    scipy.sparse.save_npz("w.npz", matrix)
    assert_is_read_as(spillway, "w.npz", scipy.sparse.load_npz("w.npz"))


@pytest.mark.parametrize("form", ["csr", "csc", "bsr"])
def test_spare_capacity_as_scipy_reads_it(spillway, form):
    w = scipy.sparse.bsr_array(W * 1.0, blocksize=(2, 3)).asformat(form)
    w.indices = np.append(w.indices, -1)
    w.data = np.concatenate([w.data, np.full_like(w.data[:1], 1e300)])
    scipy.sparse.save_npz("w.npz", w)
    assert_is_read_as(spillway, "w.npz", scipy.sparse.load_npz("w.npz"))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", REAL_TYPES)
def test_npy(spillway, dtype, order):
    w, x = W.astype(dtype, order=order), X.astype(dtype, order=order)
    np.save("w.npy", w)
    y = spillway.forward("w.npy", x)
    assert y.dtype == np.float32
    assert_array_equal(y, x.astype(float) @ w.astype(float).T)


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_npy_versions(spillway, version):
    with open("w.npy", "wb") as file:
        np.lib.format.write_array(file, W, version=version)
    assert_array_equal(as_read(spillway, "w.npy"), W)


def test_one_dimension_is_one_sample(spillway):
    np.save("w.npy", W)
    assert_array_equal(spillway.forward("w.npy", X[1]), X[1:2] @ W.T)
    assert np.load("y.npy").shape == (1, 4)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("leading", [(2, 3), (1, 1), (2, 3, 1, 4), (2, 0)], ids=str)
def test_leading_dimensions_are_kept(spillway, random, leading, order):
    np.save("w.npy", W)
    x, dy = (np.asarray(random.integers(-5, 5, (*leading, features)), order=order) for features in (6, 4))
    assert_array_equal(spillway.forward("w.npy", x), (x @ W.T).astype("f4"), strict=True)
    assert_array_equal(spillway.grad_a("w.npy", dy, "--dtype", "float16"), (dy @ W).astype("f4"), strict=True)
    dw = scipy.sparse.load_npz(spillway.grad_w("w.npy", x, dy))
    assert_array_equal(dw.toarray(), (dy.reshape(-1, 4).T @ x.reshape(-1, 6)) * (W != 0))


def test_a_vector_pairs_with_a_batch_of_one(spillway):
    np.save("w.npy", W)
    dw = scipy.sparse.load_npz(spillway.grad_w("w.npy", X[1], np.ones((1, 4))))
    assert_array_equal(dw.toarray(), X[1] * (W != 0))


def test_an_operand_can_come_from_a_pipe(spillway):
    np.save("w.npy", W)
    np.save("x.npy", X)
    spillway.run("forward", "w.npy", "--input", "/dev/stdin", "--output", "y.npy", input=Path("x.npy").read_bytes())
    assert_array_equal(np.load("y.npy"), X @ W.T)


@pytest.mark.parametrize(("output", "load"), [("dw.mtx", scipy.io.mmread), ("dw.npz", scipy.sparse.load_npz)])
class TestWeightGradient:
    def test_has_full_precision(self, spillway, random, output, load):
        x = (random.normal(size=(1, 500)) * 10.0 ** random.integers(-30, 30, 500)).astype("f4")
        x[0, :4] = [np.inf, -np.inf, np.nan, 7.038531e-26]
        np.save("w.npy", np.ones(x.shape))
        assert_array_equal(load(spillway.grad_w("w.npy", x, [[1]], output=output)).toarray().astype("f4"), x)

    def test_has_one_entry_for_each_stored_position(self, spillway, output, load):
        unsorted_with_a_duplicate_and_a_zero = ([1.0, 0.0, 2.0], ([2, 0, 2], [1, 3, 1]))
        scipy.sparse.save_npz("w.npz", scipy.sparse.coo_array(unsorted_with_a_duplicate_and_a_zero, shape=(3, 4)))
        dw = load(spillway.grad_w("w.npz", [[1, 2, 3, 4]], [[5, 6, 0]], output=output)).tocoo()
        assert (dw.shape, list(zip(dw.row, dw.col, dw.data))) == ((3, 4), [(0, 3, 20), (2, 1, 0)])

    def test_can_be_empty(self, spillway, output, load):
        np.save("w.npy", np.zeros((3, 4)))
        dw = load(spillway.grad_w("w.npy", np.ones((2, 4)), np.ones((2, 3)), output=output))
        assert (dw.shape, dw.nnz) == ((3, 4), 0)
