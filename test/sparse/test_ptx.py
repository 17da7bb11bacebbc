"""The CUDA kernels inside Spillway::Sparse assemble. Nothing here runs them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

PTXAS = shutil.which("ptxas", path=os.environ["PATH"] + ":/usr/local/cuda/bin")
MODULES = re.findall(rb"\.version \d[^\0]*\.entry[^\0]*", Path(os.environ["SPILLWAY_SPARSE"]).read_bytes())


def test_every_cuda_kernel_is_in_the_library():
    assert len(MODULES) == Path(os.environ["SPILLWAY_KERNEL_TABLE"]).read_text().count(", Cuda,") > 0


@pytest.mark.skipif(PTXAS is None, reason="ptxas is not installed")
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_each_assembles(architecture, tmp_path):
    for module in MODULES:
        (tmp_path / "kernel.ptx").write_bytes(module)
        command = [PTXAS, f"-arch={architecture}", "kernel.ptx", "-o", "kernel.cubin"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
