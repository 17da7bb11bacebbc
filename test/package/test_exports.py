"""The shared libraries export what their headers declare, and nothing else."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FOR_THE_LAYER = ["src/runtime/cuda.h", "src/runtime/cuda_streams.h", "src/runtime/pool_cache.h"]
HEADERS = {
    "RUNTIME": ["include/spillway/runtime.h", "include/spillway/tune.h", "src/runtime/abi.h", *FOR_THE_LAYER],
    "SPARSE": ["include/spillway/sparse/*.h", "src/sparse/run/csr_layer.h", "src/sparse/run/graph_watch.h"],
    "FILES": ["include/spillway/sparse/files.h", "include/spillway/sparse/pattern.h"],
}


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("name", HEADERS)
def test_each_exported_name_is_public(name):
    text = "".join(path.read_text() for pattern in HEADERS[name] for path in ROOT.glob(pattern))
    declared = set(re.findall(r"\w+", re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.DOTALL))) - {
        "Contents",
        "Internals",
    }
    symbols = output_of("nm", "-DC", "--defined-only", "-j", os.environ[f"SPILLWAY_{name}"]).splitlines()
    assert len(symbols) > 3

    def is_public(symbol):
        qualified = re.sub(r"^(typeinfo|typeinfo name|vtable) for |\[abi:\w+\]|\(.*", "", symbol)
        return qualified.startswith("spillway") and set(re.findall(r"\w+", qualified)) <= declared

    assert [symbol for symbol in symbols if not is_public(symbol)] == []


def test_only_the_files_need_libzip():
    assert "libzip" in output_of("readelf", "-d", os.environ["SPILLWAY_FILES"])
    assert "libz" not in output_of("readelf", "-d", os.environ["SPILLWAY_SPARSE"])
