#!/usr/bin/env bash
# Builds the GPU bundle with a pattern of its own, and tests it on OpenCL and on CUDA. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/install.sh
need_wheel bin/pytest pytest
need_wheel 'lib/python3*/site-packages/numpy' numpy
need_pytorch
patterns=$(mktemp -d)
# With only that pattern, the bundle is of no use to anyone else, so any earlier one comes back.
[ ! -e build/gpu-bundle ] || mv build/gpu-bundle "$patterns/earlier"
trap 'rm -rf build/gpu-bundle; [ ! -e "$patterns/earlier" ] || mv "$patterns/earlier" build/gpu-bundle; rm -r "$patterns"' EXIT
printf '3, 5, 4\n0 1 1 4\n2 0 3 4\n' >"$patterns/own.smtx"
scripts/build.sh cuda_interpreter
scripts/gpu-bundle.sh "$patterns"
.venv/bin/python -B -m pytest -rs -p no:cacheprovider test/bundle "$@"
