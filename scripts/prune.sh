#!/usr/bin/env bash
# Prunes a pretrained model, checks it, and times it beside dense float32, bfloat16 and int8.
# usage: prune.sh [MODEL] [--sparsity S] [--threads N] [--train] [--one-token]
set -euo pipefail
caller=$PWD
cd "$(dirname "$0")/.."
source scripts/install.sh
root=$PWD
need_pytorch >&2
scripts/build.sh spillway_site_packages >&2
cd "$caller"
PYTHONPATH=$root/build/site-packages exec "$root/.venv/bin/python" "$root/examples/pytorch/prune.py" "$@"
