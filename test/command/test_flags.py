"""Each flag, on each pass, against NumPy."""

import os
import re

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal


def save_weights(random, shape, density):
    w = random.integers(1, 3, shape) * (random.random(shape) < density)
    scipy.sparse.save_npz("w.npz", scipy.sparse.csr_array(w))
    return w


def check_passes(spillway, random, *flags, batch=19):
    """The sums stay under 256, so that even bfloat16 holds them exactly."""
    w = save_weights(random, (37, 50), 0.2)
    x, dy = random.integers(-2, 3, (batch, 50)), random.integers(-2, 3, (batch, 37))
    assert_array_equal(spillway.forward("w.npz", x, *flags), (x @ w.T).astype("f4"), strict=True)
    assert_array_equal(spillway.grad_a("w.npz", dy, *flags), (dy @ w).astype("f4"), strict=True)
    dw = scipy.sparse.load_npz(spillway.grad_w("w.npz", x, dy, *flags))
    assert dw.nnz == np.count_nonzero(w)
    assert_array_equal(dw.toarray(), dy.T @ x * (w != 0))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("block", ["1x1", "4x4", "16X16", "1x4", "3x5"])
def test_blocks_and_types(spillway, random, block, dtype):
    check_passes(spillway, random, "--block", block, "--dtype", dtype)


@pytest.mark.parametrize("batch", [0, 1, 300])
def test_batches(spillway, random, batch):
    check_passes(spillway, random, batch=batch)


@pytest.mark.parametrize("device", ["CPU", "opencl", "cuda"])
def test_devices(spillway, random, device):
    np.save("one.npy", [[1]])
    probe = spillway.start("forward", "one.npy", "--input", "one.npy", "--output", "y.npy", "--device", device)
    is_optional = {"cuda": os.environ.get("SPILLWAY_TEST_GPU") != "cuda", "opencl": not os.environ.get("CI")}
    if probe.returncode != 0 and is_optional.get(device):
        assert probe.returncode == 1
        [line] = probe.stderr.decode().splitlines()
        assert device in line.lower()
        pytest.skip(line)
    check_passes(spillway, random, "--device", device)


@pytest.mark.parametrize(("dtype", "expected"), [("float32", 2053), ("float16", 2052), ("bfloat16", 2048)])
def test_the_type_rounds_the_operands(spillway, dtype, expected):
    np.save("w.npy", [[1]])
    assert spillway.forward("w.npy", [[2053]], "--dtype", dtype).item() == expected


def test_the_thread_count_changes_no_bit(spillway, random):
    save_weights(random, (300, 200), 0.1)
    x = random.normal(size=(500, 200))
    assert len({spillway.forward("w.npz", x, "--threads", count).tobytes() for count in ["1", "2", "7"]}) == 1


@pytest.mark.parametrize(
    ("dtype", "value"), [("float32", np.inf), ("float32", np.nan), ("float16", 65520), ("bfloat16", 3.4e38)]
)
def test_inf_and_nan_reach_only_connected_outputs(spillway, random, dtype, value):
    w = save_weights(random, (256, 256), 0.95)
    operand = np.ones((256, 256))
    operand[3, 5] = value
    for run, connected in [(spillway.forward, w[:, 5]), (spillway.grad_a, w[5])]:
        expected = np.zeros(operand.shape, bool)
        expected[3] = connected != 0
        assert_array_equal(~np.isfinite(run("w.npz", operand, "--dtype", dtype)), expected)


def test_no_dense(spillway, random):
    save_weights(random, (256, 256), 1)
    assert "a dense library would be faster" in spillway.run("info", "w.npz")
    assert "dense" not in spillway.run("info", "w.npz", "--no-dense").split("plans")[1].lower()
    check_passes(spillway, random, "--no-dense")


def test_info(spillway):
    np.save("w.npy", [[1, 1, 1, 1, 1], [0, 0, 0, 0, 0], [0, 1, 0, 0, 0], [1, 0, 0, 1, 0]])
    lines = spillway.run("info", "w.npy").splitlines()
    assert lines[:5] == [
        "shape:       4 outputs x 5 inputs",
        "nonzeros:    8 (40% dense)",
        "row lengths: min 0, median 1.5, mean 2.00, max 5",
        "empty rows:  1",
        "plans at batch 256:",
    ]
    assert len(set(lines[5:])) == 3
    assert "plans at batch 8:" in spillway.run("info", "w.npy", "--batch", "8")


def test_info_on_no_rows(spillway):
    np.save("w.npy", np.zeros((0, 3)))
    assert spillway.run("info", "w.npy").startswith("shape:       0 outputs x 3 inputs\nnonzeros:    0\nplans")


def test_help_and_version(spillway):
    assert re.fullmatch(r"\d+\.\d+\.\d+\n", spillway.run("--version"))
    assert {"forward", "grad-a", "grad-w", "info", "demo"} <= set(spillway.run("--help").split())
    assert {"--input", "--grad", "--device", "--block", "--dtype"} <= set(spillway.run("grad-w", "--help").split())
