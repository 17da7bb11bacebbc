#!/usr/bin/env bash
# Runs the package's tests on the oldest PyTorch that pyproject.toml allows, in an environment of their own.
# usage: oldest_pytorch_test.sh BUILD_FOLDER
set -euo pipefail
venv=$(realpath "$1")/oldest-pytorch
cd "$(dirname "$0")/../.."
source scripts/install.sh
oldest=$(sed -n 's/^torch = \["torch>=\([0-9.]*\)".*$/\1/p' pyproject.toml)
venv=$venv-${oldest:?pyproject.toml names no oldest PyTorch}
need_pytorch_tools "torch==$oldest" matplotlib pytest transformers
"$venv/bin/python" -B -m pytest -q -rs -p no:cacheprovider test/python --ignore-glob='*/test_cuda.py' \
    --ignore-glob='*/test_docs.py' --ignore-glob='*/test_halide.py' --ignore-glob='*/test_sparse.py'
