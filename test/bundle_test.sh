#!/usr/bin/env bash
# Builds the GPU bundle with a pattern of its own, and tests it on OpenCL and on CUDA. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/install.sh
need_wheel bin/pytest pytest
need_wheel 'lib/python3*/site-packages/numpy' numpy
patterns=$(mktemp -d)
# The bundle is of no use to anyone else, with only that pattern.
trap 'rm -rf "$patterns" build/gpu-bundle' EXIT
printf '3, 5, 4\n0 1 1 4\n2 0 3 4\n' >"$patterns/own.smtx"
scripts/build.sh cuda_interpreter
scripts/gpu-bundle.sh "$patterns"
.venv/bin/python -B -m pytest -rs -p no:cacheprovider test/bundle "$@"
