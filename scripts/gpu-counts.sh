#!/usr/bin/env bash
# Prints what the layer's CUDA kernels do on the PTX interpreter, and fails if a count is past its limit, or if ptxas
# finds that a kernel spills registers. It needs no GPU.
# usage: gpu-counts.sh [--each] [--batch N] [--type TYPE] [W...]
set -euo pipefail
root=$(dirname "$(realpath "$0")")/..
(cd "$root" && source scripts/install.sh && need_wheel 'lib/python3*/site-packages/pytest' pytest)
"$root/scripts/build.sh" gpu_counts cuda_interpreter >&2
status=0
SPILLWAY_CUDA=interpreter "$root/test/on_cuda.sh" "$root/build" "$root/build/test/gpu_counts" "$@" || status=$?
"$root/.venv/bin/ctest" --test-dir "$root/build" --verbose --no-tests=error -R '^sparse\.ptx$' |
    sed -n 's/^[0-9]*: \(.*\(passed\|failed\|FAILED\|SKIPPED\).*\)/ptxas: \1/p' || status=1
exit "$status"
