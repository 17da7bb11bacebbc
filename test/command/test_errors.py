"""A failed run prints one line, exits with 1 and changes no file. Command.fail checks all three."""

import gzip
import resource
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.fixture(autouse=True)
def files(spillway):
    np.save("w.npy", np.ones((40, 50)))
    np.save("x.npy", np.ones((30, 50)))
    np.save("dy.npy", np.ones((30, 40)))
    np.save("transposed.npy", np.ones((50, 30)))
    np.save("short.npy", np.ones((7, 40)))
    np.save("x3.npy", np.ones((5, 6, 50)))
    np.save("dy3.npy", np.ones((6, 5, 40)))
    np.save("complex.npy", np.ones((30, 50), complex))
    np.savez("dense.npz", np.ones((40, 50)))
    scipy.io.mmwrite("complex.mtx", scipy.sparse.eye_array(3, dtype=complex))
    scipy.sparse.save_npz("dia.npz", scipy.sparse.eye_array(3))
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-8])
    Path("cut.npz").write_bytes(Path("dia.npz").read_bytes()[:-40])
    np.save("pickled.npy", scipy.sparse.eye_array(3))
    Path("cut.mtx.gz").write_bytes(gzip.compress(BANNER.encode() + b"2 2 0\n")[:-4])
    Path("range.mtx").write_text(BANNER + "2 2 1\n3 1 1\n")
    Path("folder.npy").mkdir()
    for name in ["old.npy", "old.mtx", "old.npz"]:
        Path(name).write_text("earlier")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "subcommand is required"),
        ("froward", "froward"),
        ("forward w.npy --output old.npy", "--input is required"),
        ("info w.npy --device tpu", "--device: tpu"),
        ("info w.npy --dtype float64", "--dtype: float64"),
        ("info w.npy --block 4", "--block: expected rows and columns, like 4x4"),
        ("info w.npy --block 0x4", "--block: expected"),
        ("info w.npy --block 4x4x4", "--block: expected"),
        ("info w.npy --threads 0", "--threads: expected a whole number from 1 up"),
        ("info w.npy --batch 99999999999", "--batch: expected"),
        ("info missing.mtx", "missing.mtx: No such file"),
        ("info range.mtx", 'range.mtx:3: the row is "3"'),
        ("info complex.mtx", "complex.mtx:1: the values are complex"),
        ("info pickled.npy", "save a sparse matrix with scipy.sparse.save_npz"),
        ("info cut.mtx.gz", "cut.mtx.gz: the gzip stream is cut short"),
        ("info dense.npz", "dense.npz: not a sparse matrix"),
        ("info cut.npz", "cut.npz: not a zip archive, or one that is cut short"),
        ("forward w.npy --input cut.npy --output old.npy", "cut.npy: the data are cut short"),
        ("forward w.npy --input complex.npy --output new.npy", "complex.npy: the values are complex"),
        ("forward w.npy --input dy.npy --output old.npy", "dy.npy is [30, 40], but w.npy is [40, 50], so X must be"),
        ("forward w.npy --input transposed.npy --output old.npy", "X must be [batch, 50]; is it transposed?"),
        ("grad-a w.npy --grad x.npy --output old.npy", "dY must be [batch, 40]"),
        ("grad-w w.npy --input x.npy --grad short.npy --output old.mtx", "batch of 30, but short.npy has one of 7"),
        (
            "grad-a w.npy --grad x3.npy --output old.npy",
            "is [5, 6, 50], but w.npy is [40, 50], so dY must be [..., 40]",
        ),
        ("grad-w w.npy --input x3.npy --grad dy3.npy --output old.mtx", "of 5 x 6, but dy3.npy has one of 6 x 5"),
        # The output is checked before any input is read.
        ("forward none --input none --output y.txt", "y.txt: the output's name must end in .npy"),
        ("grad-w none --input none --grad none --output dw.npy", "dw.npy: the output's name must end in .mtx or .npz"),
        ("grad-a none --grad none --output none/dx.npy", "none/dx.npy: can't write to its folder: No such file"),
        ("forward none --input none --output folder.npy", "folder.npy: Is a directory"),
    ],
)
def test_mistakes(spillway, arguments, message):
    assert message in spillway.fail(*arguments.split())


def test_a_result_past_the_limit(spillway):
    Path("tall.mtx").write_text(BANNER + "100000 1 0\n")
    np.save("long.npy", np.ones((100000, 1), "u1"))
    assert "past the limit" in spillway.fail("forward", "tall.mtx", "--input", "long.npy", "--output", "old.npy")


@pytest.mark.parametrize("output", ["old.npy", "new.npy", "old.mtx", "old.npz"])
def test_running_out_of_space(spillway, output):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    command = ["forward"] if output.endswith(".npy") else ["grad-w", "--grad", "dy.npy"]
    line = spillway.fail(*command, "w.npy", "--input", "x.npy", "--output", output, preexec_fn=limit_file_size)
    assert line == f"spillway: {output}: File too large"
