"""The CUDA kernels inside Spillway::Sparse assemble, with wide loads and no spills."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

PTXAS = shutil.which("ptxas", path=os.environ["PATH"] + ":/usr/local/cuda/bin")
TABLE = Path(os.environ["SPILLWAY_KERNEL_TABLE"])
KERNELS = re.findall(r"\((\w+_cuda)_argv", TABLE.read_text())
# The strided kernels stand in for these on operands whose samples are not adjacent, in aligned fours.
CANDIDATES = [name for name in KERNELS if re.match("sparse_(product|dots)_(?!strided)", name)]
REGISTER_CAP = 64  # Halide's runtime gives the driver this


def ptx_of(kernel):
    [module] = re.findall(rb"\.version \d[^\0]*\.entry[^\0]*", (TABLE.parent / f"{kernel}.o").read_bytes())
    return module


def test_every_cuda_kernel_is_in_the_library():
    library = Path(os.environ["SPILLWAY_SPARSE"]).read_bytes()
    assert len(KERNELS) > len(CANDIDATES) > 0
    assert [kernel for kernel in KERNELS if ptx_of(kernel) not in library] == []


@pytest.mark.parametrize("kernel", CANDIDATES)
def test_each_candidate_has_wide_loads(kernel):
    assert re.search(rb"ld(\.global)?(\.nc)?\.(v4\.[bfsu]32|v2\.[bu]64)", ptx_of(kernel))


@pytest.mark.skipif(PTXAS is None, reason="ptxas is not installed")
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_each_assembles_with_no_spill(kernel, architecture, tmp_path):
    (tmp_path / "kernel.ptx").write_bytes(ptx_of(kernel))
    command = [
        PTXAS,
        "-v",
        f"-arch={architecture}",
        f"-maxrregcount={REGISTER_CAP}",
        "kernel.ptx",
        "-o",
        "kernel.cubin",
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", result.stderr)) == {"0"}, result.stderr
