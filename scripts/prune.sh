#!/usr/bin/env bash
# Prunes a pretrained model, and gives its quality, speed and size beside dense float32, bfloat16 and int8.
# usage: prune.sh [MODEL] [--sparsity S] [--method M] [--calibration FILE] [--output FOLDER] ...   --help has the rest
set -euo pipefail
caller=$PWD
cd "$(dirname "$0")/.."
source scripts/install.sh
root=$PWD
need_pytorch >&2
need_photographs >&2
need_matplotlib >&2
scripts/build.sh spillway_site_packages >&2
cd "$caller"
PYTHONPATH=$root/build/site-packages exec "$root/.venv/bin/python" "$root/examples/pytorch/prune.py" "$@"
