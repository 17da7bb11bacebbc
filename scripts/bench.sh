#!/usr/bin/env bash
# Times the sparse layer beside MKL, oneDNN, Eigen and PyTorch, which it installs (about 2 GB) into build-peers/.
# oneDNN comes from conda-forge, which takes micromamba.
# usage: bench.sh [--full] [--avx2] [--batch N] [--layout NAME] [--output DIR] [FOLDER...]
set -euo pipefail
caller=$PWD
cd "$(dirname "$0")/.."
source scripts/install.sh
root=$PWD
peers=$root/build-peers/venv

need_debian_packages libeigen3-dev
# PyTorch's CPU library links to these two of NVIDIA's, but needs none of its other dependencies.
venv=$peers need_wheel 'lib/python3*/site-packages/torch' --no-deps --no-compile torch==2.16.0 mkl==2026.2.2 \
    mkl-include==2026.2.2 'nvidia-cuda-runtime==13.*' 'nvidia-cuda-cupti==13.*'
if [ ! -e build-peers/onednn/lib/libdnnl.so ]; then
    command -v micromamba >/dev/null || { echo "bench.sh needs micromamba, to install oneDNN." >&2 && exit 2; }
    micromamba create --yes --quiet --prefix "$root/build-peers/onednn" --override-channels --channel conda-forge \
        'onednn=3.13.4=omp*' >&2
fi

way=native
if [[ " $* " == *" --avx2 "* ]]; then
    way=avx2
    export SPILLWAY_CPU=avx2 MKL_ENABLE_INSTRUCTIONS=AVX2 ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2
fi
SPILLWAY_PEERS=$peers scripts/build.sh "bench_peers_$way" >&2

# Idle threads spin for long enough to catch a contender's next call, but not into the next contender's turn.
export GOMP_SPINCOUNT=20000
# oneDNN needs a newer C++ library than the system may have.
export LD_PRELOAD=$root/build-peers/onednn/lib/libstdc++.so.6
cd "$caller"
exec "$root/build/apps/bench/peers/bench_peers_$way" --output "$root/build/bench" "$@"
