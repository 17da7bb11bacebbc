"""spillway.sparse, on NumPy and SciPy."""

import array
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


def samples(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array, scipy.sparse.coo_matrix, scipy.sparse.csc_array])
@pytest.mark.parametrize("leading", [(), (0,), (5,), (2, 3)])
def test_the_three_passes(kind, leading):
    layer = Layer(kind(W))
    x, dy, bias = samples(*leading, 14), samples(*leading, 9), RANDOM.normal(size=9)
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


@pytest.mark.parametrize(
    "wide",
    [
        lambda size: np.ones(size),
        lambda size: np.ones((0, size), ">f8"),
        lambda size: np.ones(size, np.longdouble),
        lambda size: [np.ones(size)],
        lambda size: array.array("d", [1] * size),
    ],
)
def test_a_wide_operand_is_an_error_that_says_to_cast(wide):
    layer, x, dy = Layer(W), wide(14), wide(9)
    for name, call in [
        ("X", lambda: layer.forward(x)),
        ("dY", lambda: layer.grad_a(dy)),
        ("X", lambda: layer.grad_w(x, np.float32(dy))),
        ("dY", lambda: layer.grad_w(np.float16(x), dy)),
    ]:
        with pytest.raises(TypeError, match=rf"{name} is float\d+, .* cast it with \.astype\(np\.float32\)"):
            call()


class Convertible:
    def __array__(self, dtype=None, copy=None):
        return np.float32([0.5, 2])


@pytest.mark.parametrize(
    "x",
    [[0.5, 2], (0.5, 2.0), [[0.5, 2]], [np.float32([0.5, 2]), [0.5, 2]], array.array("f", [0.5, 2]), Convertible()],
)
def test_lists_and_what_numpy_converts_whole(x):
    y = Layer([[4.0, 1.0]]).forward(x, np.float64([0.25]))
    assert y.dtype == np.float32
    assert set(y.flat) == {4.25}


class Lazy:
    """Like JAX's BCOO, it can only be indexed, and each element is another of its kind."""

    shape, ndim, dtype = (9, 14), 2, np.dtype(np.float32)

    def __len__(self):
        return 9

    def __getitem__(self, index):
        pytest.fail("it was indexed")


class LikeScipy(Lazy):
    def tocsr(self):
        pytest.fail("it was taken for SciPy's")


@pytest.mark.parametrize("unknown", [Lazy(), LikeScipy(), [Lazy()], ([1.0], [Lazy()])])
def test_an_unknown_array_type_is_refused_at_once(unknown):
    layer = Layer(W)
    for name, call in [
        ("W", lambda: Layer(unknown)),
        ("X", lambda: layer.forward(unknown)),
        ("the bias", lambda: layer.forward(samples(14), unknown)),
        ("dY", lambda: layer.grad_a(unknown)),
        ("X", lambda: layer.grad_w(unknown, samples(9))),
        ("dY", lambda: layer.grad_w(samples(14), unknown)),
    ]:
        with pytest.raises(TypeError, match=f"{name} can't be made of a .*(Lazy|LikeScipy); convert it"):
            call()


def test_inf_and_nan_reach_only_connected_outputs_of_a_layer_that_is_hardly_sparse():
    w = np.float32(RANDOM.random((256, 256)) < 0.95)
    operand = np.ones((256, 256), np.float32)
    operand[3, 5], operand[200, 7] = np.inf, np.nan
    for run, matrix in (Layer(w).forward, w), (Layer(w).grad_a, w.T):
        np.testing.assert_array_equal(run(operand), (scipy.sparse.csr_array(matrix) @ operand.T).T)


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
        (lambda: Layer(W).forward(scipy.sparse.csr_array(W)), TypeError, "convert it to a NumPy array"),
        (lambda: Layer(W, block=(0, 1)), spillway.Error, "a block can't be"),
        (lambda: Layer(W, device="tpu"), ValueError, "tpu"),
        (lambda: Layer(W).forward(np.ones(9)), spillway.Error, "last dimension must be 14"),
        (lambda: Layer(W).forward(samples(14), np.ones((2, 9))), spillway.Error, "the bias"),
        (lambda: Layer(W).grad_w(np.ones((2, 14)), np.ones((3, 9))), spillway.Error, "leading dimensions"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_threads_share_a_layer():
    layer = Layer(W)
    inputs = [samples(batch, 14) for batch in range(1, 200)]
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


FORKS_DURING_PASSES = """
import os, signal, threading
import numpy as np
from spillway import _sparse

side = 256
indices = np.arange(side + 1, dtype=np.int32) * 32, np.tile(np.int32(range(32)), side)
pattern = _sparse.Pattern(side, side, *indices)
values, cpu = np.ones(32 * side, np.float32), _sparse.Device.cpu
layer, frozen = _sparse.CsrLayer(pattern, cpu, (1, 1)), _sparse.FrozenLayer(pattern, cpu, (1, 1), values, _sparse.WeightType.float32, 0)
# As PyTorch's operators call them: with lent values, and on OpenMP's threads if there are any.
place = _sparse.Place(2, True, 0)
x = np.ones((2048, side), np.float32)

def passes_are_right():
    y, dw = np.empty_like(x), np.empty_like(values)
    layer.forward(indices, values, x, None, y, place)
    found = [y[0, 0]]
    layer.grad_a(indices, values, x, y, place)
    layer.grad_w(indices, x, x, dw, place)
    found += [y[0, 0], dw[0]]
    frozen.forward(x, y, None, place)
    return found + [y[0, 0]] == [32, side, len(x), 32]

def keep_busy():
    while True:
        passes_are_right()

assert passes_are_right()
for _ in range(2):
    threading.Thread(target=keep_busy, daemon=True).start()
for _ in range(10):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(0 if passes_are_right() else 1)
    if os.waitpid(child, 0)[1] != 0:
        os._exit(1)
os._exit(0)
"""


@pytest.mark.parametrize("first", ["", "import torch"], ids=["alone", "with_openmp"])
def test_a_child_that_is_forked_during_passes_runs_them(first):
    subprocess.run([sys.executable, "-c", first + FORKS_DURING_PASSES], check=True, timeout=300)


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
