"""Runs the command that the environment variable SPILLWAY names, in a new folder for each test."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest


class Command:
    def __init__(self, program):
        self.program = program

    def run_pass(self, *arguments):
        """On the GPU API that is being tested, unless the arguments choose a device."""
        api = os.environ.get("SPILLWAY_TEST_GPU")
        self.run(*arguments, *(["--device", api] if api and "--device" not in arguments else []))

    def start(self, *arguments, **options):
        return subprocess.run([self.program, *arguments], capture_output=True, timeout=120, check=False, **options)

    def run(self, *arguments, **options):
        """Expects success, and returns what was printed."""
        result = self.start(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout.decode()

    def fail(self, *arguments, **options):
        """Expects a one-line error that leaves the folder as it was, and returns the line."""
        before = snapshot()
        result = self.start(*arguments, **options)
        assert (result.returncode, result.stdout) == (1, b"")
        [line] = result.stderr.decode().splitlines()
        assert snapshot() == before
        return line

    def forward(self, weights, x, *flags):
        np.save("x.npy", x)
        self.run_pass("forward", weights, "--input", "x.npy", "--output", "y.npy", *flags)
        return np.load("y.npy")

    def grad_a(self, weights, dy, *flags):
        np.save("dy.npy", dy)
        self.run_pass("grad-a", weights, "--grad", "dy.npy", "--output", "dx.npy", *flags)
        return np.load("dx.npy")

    def grad_w(self, weights, x, dy, *flags, output="dw.npz"):
        """Returns the output's name."""
        np.save("x.npy", x)
        np.save("dy.npy", dy)
        self.run_pass("grad-w", weights, "--input", "x.npy", "--grad", "dy.npy", "--output", output, *flags)
        return output


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def spillway(tmp_path, monkeypatch):
    program = Path(os.environ["SPILLWAY"]).resolve()
    monkeypatch.chdir(tmp_path)
    return Command(program)


@pytest.fixture
def random():
    return np.random.default_rng(1)
