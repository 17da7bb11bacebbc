"""The CUDA kernels inside Spillway::Sparse assemble, with wide loads and no spills."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

PTXAS = shutil.which("ptxas", path=os.environ["PATH"] + ":/usr/local/cuda/bin")
TABLE = Path(os.environ["SPILLWAY_KERNEL_TABLE"])
KERNELS = re.findall(r"\((\w+_cuda\d+)_argv", TABLE.read_text())
# The strided kernels stand in for these on operands that are not in aligned vectors.
CANDIDATES = [name for name in KERNELS if re.match("sparse_(product|dots)_(?!.*strided)", name)]
PANELS = [name for name in KERNELS if re.match("sparse_(product_panel|dots_patch)_", name)]
# ptxas no longer assembles for the oldest that the first can run on.
ARCHITECTURES = {"cuda50": ["sm_75"], "cuda80": ["sm_80", "sm_90"]}
MOST_REGISTERS = 128  # with which two blocks are resident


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


@pytest.mark.parametrize("kernel", [name for name in CANDIDATES if "_single_" not in name])
def test_those_loads_take_the_place_of_its_strided_twins(kernel):
    def scalar_loads(name):
        return len(re.findall(rb"ld\.global\.nc\.[bfsu](16|32)", ptx_of(name)))

    assert scalar_loads(kernel) + 4 <= scalar_loads(re.sub("samples|features|quads", "strided", kernel))


@pytest.mark.parametrize("kernel", [name for name in KERNELS if "_packet_tiles_" in name])
def test_each_word_of_a_tensor_cores_result_comes_from_one_instruction(kernel):
    samples = int(re.search(r"tiles_(\d+)", kernel)[1])
    # A warp has 32 rows by 64 columns of a tile.
    assert ptx_of(kernel).count(b"\tmma.sync") == (32 // 16) * (64 // 16) * (samples // 8)


@pytest.mark.parametrize("kernel", KERNELS)
def test_each_is_for_its_architecture_and_converts_float16_natively(kernel):
    assert f".target sm_{kernel[-2:]}".encode() in ptx_of(kernel)
    if re.match("sparse_(product|dots)_.*_float16_", kernel):
        assert re.search(rb"cvt(\.ftz)?\.f32\.f16", ptx_of(kernel))


def test_no_product_has_a_grid_axis_that_a_tall_layer_would_overflow():
    assert [name for name in KERNELS if name.startswith("sparse_product") and b"%ctaid.y" in ptx_of(name)] == []


@pytest.mark.parametrize("kernel", PANELS)
def test_sums_from_a_panel_have_no_select_and_read_it_in_vectors(kernel):
    [unspilled] = [entry for entry in ptx_of(kernel).split(b".entry")[1:] if b"_slot_" not in entry.split(b"(")[0]]
    sums = unspilled[unspilled.index(b"fma.rn") : unspilled.rindex(b"fma.rn")]
    assert b"selp" not in sums
    assert set(re.findall(rb"ld\.shared\S*", sums)) == {b"ld.shared.v4.b32"}


@pytest.mark.skipif(PTXAS is None, reason="ptxas is not installed")
@pytest.mark.parametrize(
    ("kernel", "architecture"), [(name, arch) for name in KERNELS for arch in ARCHITECTURES[name[-6:]]]
)
def test_each_assembles_with_no_spill(kernel, architecture, tmp_path):
    (tmp_path / "kernel.ptx").write_bytes(ptx_of(kernel))
    command = [PTXAS, "-v", f"-arch={architecture}", "kernel.ptx", "-o", "kernel.cubin"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", result.stderr)) == {"0"}, result.stderr
    assert max(map(int, re.findall(r"Used (\d+) registers", result.stderr))) <= MOST_REGISTERS, result.stderr
