#!/usr/bin/env bash
# Times the sparse layer beside MKL, Eigen, OpenBLAS and PyTorch, which it installs (about 2 GB) into build-peers/.
# usage: bench.sh [--check] [--avx2] [--batch N] [--output DIR] [FOLDER]
set -euo pipefail
caller=$PWD
cd "$(dirname "$0")/.."
source scripts/install.sh
root=$PWD
peers=$root/build-peers/venv

need_debian_packages libeigen3-dev
# PyTorch's CPU library links to these two of NVIDIA's, but needs none of its other dependencies.
venv=$peers need_wheel 'lib/python3*/site-packages/torch' --no-deps --no-compile torch==2.16.0 mkl==2026.2.2 \
    mkl-include==2026.2.2 'scipy-openblas32==0.3.34.*' 'nvidia-cuda-runtime==13.*' 'nvidia-cuda-cupti==13.*'

way=native
if [[ " $* " == *" --avx2 "* ]]; then
    way=avx2
    export SPILLWAY_CPU=avx2 MKL_ENABLE_INSTRUCTIONS=AVX2 OPENBLAS_CORETYPE=Haswell ATEN_CPU_CAPABILITY=avx2
fi
SPILLWAY_PEERS=$peers scripts/build.sh "bench_peers_$way" >&2

# Idle threads spin for long enough to catch a contender's next call, but not into the next contender's turn.
export OPENBLAS_THREAD_TIMEOUT=20 GOMP_SPINCOUNT=20000
cd "$caller"
exec "$root/build/apps/bench/peers/bench_peers_$way" --output "$root/build/bench" "$@"
