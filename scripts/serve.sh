#!/usr/bin/env bash
# Plots a frozen layer's speed and bytes against its sparsity, beside dense float32, bfloat16 and int8.
# usage: serve.sh [--shape OUT IN] [--sparsities S...] [--types T...] [--tokens N...] [--threads N] [--output FOLDER]
set -euo pipefail
caller=$PWD
cd "$(dirname "$0")/.."
source scripts/install.sh
root=$PWD
need_pytorch >&2
need_matplotlib >&2
scripts/build.sh spillway_site_packages >&2
cd "$caller"
PYTHONPATH=$root/build/site-packages exec "$root/.venv/bin/python" "$root/examples/pytorch/serve.py" "$@"
