#!/usr/bin/env bash
# Builds the GPU bundle, and runs its checks on OpenCL and on CUDA from a copy outside the checkout.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$root/scripts/gpu-bundle.sh"
cp -r "$root/build/gpu-bundle" "$scratch/a bundle"
cd "$scratch"
[ "$(du -sb "a bundle" | cut -f1)" -lt 40000000 ]
if LD_LIBRARY_PATH="a bundle/lib" ldd "a bundle"/bin/* | grep -E "libHalide|not found|$root"; then
    exit 1
fi

# The loader stops at the first file of a name, so an empty one hides the driver.
mkdir no-driver && touch no-driver/libcuda.so{,.1}
if LD_LIBRARY_PATH=no-driver "a bundle/run" >said 2>&1; then
    exit 1
fi
[ "$(cat said)" = "run: there is no GPU to run on: this machine has no CUDA driver" ]

# A case whose expected values are spoiled must fail, alone, and the rest must still run.
python3 - <<'PYTHON'
import json
from pathlib import Path

cases = Path("a bundle/data/opencl.json")
listed = json.loads(cases.read_text())
spoiled = json.loads(json.dumps(listed[0]))
spoiled["variant"], spoiled["expected"]["file"], spoiled["expected"]["limit"] = "spoiled", "", 9
cases.write_text(json.dumps([spoiled, *listed]))
PYTHON
if "a bundle/run" --device opencl --checks-only; then
    exit 1
fi
python3 - <<'PYTHON'
import json
from pathlib import Path

first, *others = json.loads(Path("spillway-gpu/report.json").read_text())["checks"]
assert "values are wrong" in first["problem"]
assert len(others) == 23 and not any(check["problem"] for check in others)
PYTHON

# The interpreter would take hours over the large grid.
SPILLWAY_SANITIZER="" "$root/test/on_cuda.sh" "$root/build" "a bundle/run" --checks-only --small-checks --seconds 3600
