#!/usr/bin/env bash
# Trains a 90% sparse network beside a dense one, on the handwritten digits that scikit-learn ships.
# usage: train.sh [PROGRAM]    by default, it builds build/bin/train_digits
set -euo pipefail
program=${1:+$(realpath "$1")}
cd "$(dirname "$0")/.."
source scripts/install.sh
need_wheel 'lib/python3*/site-packages/sklearn' --no-deps scikit-learn
[ -n "$program" ] || scripts/build.sh train_digits
zcat .venv/lib/python3*/site-packages/sklearn/datasets/data/digits.csv.gz | "${program:-build/bin/train_digits}"
