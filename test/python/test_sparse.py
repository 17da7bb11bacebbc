"""spillway.sparse, on NumPy and SciPy."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
import spillway
from spillway.sparse import Layer

RANDOM = np.random.default_rng(0)
W = RANDOM.normal(size=(9, 14)) * (RANDOM.random((9, 14)) < 0.3)


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array, scipy.sparse.coo_matrix, scipy.sparse.csc_array])
@pytest.mark.parametrize("leading", [(), (0,), (5,), (2, 3)])
def test_the_three_passes(kind, leading):
    layer = Layer(kind(W))
    x, dy, bias = RANDOM.normal(size=(*leading, 14)), RANDOM.normal(size=(*leading, 9)), RANDOM.normal(size=9)
    np.testing.assert_allclose(layer.forward(x), x @ W.T, atol=1e-5)
    np.testing.assert_allclose(layer.forward(x, bias, relu=True), np.maximum(x @ W.T + bias, 0), atol=1e-5)
    np.testing.assert_allclose(layer.grad_a(dy), dy @ W, atol=1e-5)
    dw = layer.grad_w(x, dy)
    assert scipy.sparse.issparse(dw) == (kind is not np.asarray)
    expected = dy.reshape(-1, 9).T @ x.reshape(-1, 14) * (W != 0)
    np.testing.assert_allclose(dw.toarray() if scipy.sparse.issparse(dw) else dw, expected, atol=1e-5)


def test_any_strides_and_byte_order():
    x = RANDOM.normal(size=(6, 28)).astype(np.float32)
    unaligned = np.frombuffer(b"." + x[:, :14].tobytes(), np.float32, offset=1).reshape(6, 14)
    for view in x[::-1, ::2], x[:, :14].astype(">f4"), np.broadcast_to(x[0, :14], (3, 14)), x.T[:14].T, unaligned:
        np.testing.assert_allclose(Layer(W).forward(view), view @ W.T, atol=1e-5)


def test_float16_stays_float16():
    y = Layer(W).forward(np.ones(14, np.float16))
    assert y.dtype == np.float16
    np.testing.assert_allclose(y, W.sum(1), atol=1e-2)


def test_duplicates_are_summed_and_explicit_zeros_kept_in_a_copy():
    w = scipy.sparse.csr_array(([1.0, 0, 2], [1, 0, 1], [0, 3]), shape=(1, 2))
    layer = Layer(w)
    assert w.indices.tolist() == [1, 0, 1]
    w.data[:] = 9
    assert layer.forward([5, 7]).tolist() == [21]
    assert layer.grad_w([5, 7], [1]).data.tolist() == [5, 7]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Layer(np.ones(3)), spillway.Error, "two dimensions"),
        (lambda: Layer(W * 1j), TypeError, "real numbers"),
        (lambda: Layer(W, block=(0, 1)), spillway.Error, "a block can't be"),
        (lambda: Layer(W, device="tpu"), ValueError, "tpu"),
        (lambda: Layer(W).forward(np.ones(9)), spillway.Error, "last dimension must be 14"),
        (lambda: Layer(W).forward(np.ones(14), np.ones((2, 9))), spillway.Error, "the bias"),
        (lambda: Layer(W).grad_w(np.ones((2, 14)), np.ones((3, 9))), spillway.Error, "leading dimensions"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_threads_share_a_layer():
    layer = Layer(W)
    inputs = [RANDOM.normal(size=(batch, 14)) for batch in range(1, 200)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, pool.map(layer.forward, inputs)):
            np.testing.assert_allclose(y, x @ W.T, atol=1e-5)


def test_a_pass_releases_the_gil():
    from spillway import _sparse

    indices = np.arange(0, 250001, 500, dtype=np.int32), np.tile(np.arange(500, dtype=np.int32), 500)
    layer = _sparse.Layer(_sparse.Pattern(500, 500, *indices), _sparse.Device.cpu, (1, 1), np.ones(250000, np.float32))
    x, y = np.ones((8000, 500), np.float32), np.zeros((8000, 500), np.float32)
    worker = threading.Thread(target=layer.forward, args=(x, y, None, False, _sparse.Place(1, False, 0)))
    worker.start()
    seen = set()
    while worker.is_alive():
        seen.add((y[0, 0], y[-1, -1]))
    assert (500, 0) in seen, "Python never ran while the pass was half done"


def test_it_needs_neither_torch_nor_scipy_nor_halide():
    program = """
import sys
sys.modules.update(torch=None, scipy=None, halide=None)
from spillway.sparse import Layer
assert Layer([[0, 2]]).forward([1, 3]).tolist() == [6]
libraries = open("/proc/self/maps").read()
assert not any(name in libraries for name in ("libtorch", "libHalide", "libzip"))
"""
    subprocess.run([sys.executable, "-c", program], check=True)
