#!/usr/bin/env bash
# Installs what is missing, then builds in build/. Set Halide_DIR to use your own Halide 21.
# usage: build.sh [TARGET...]
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/install.sh

need_debian_packages g++ git make ninja-build libcli11-dev libgmock-dev libgtest-dev libzip-dev \
    nlohmann-json3-dev ocl-icd-libopencl1 oclgrind pocl-opencl-icd zlib1g-dev
need_wheel bin/cmake 'cmake>=3.28'
need_wheel 'lib/python3*/site-packages/nanobind' nanobind
headers=$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("include"))')
[ -e "$headers/Python.h" ] || need_debian_packages python3-dev
options=(-DCMAKE_EXPORT_COMPILE_COMMANDS=ON "-DSPILLWAY_WARNINGS_AS_ERRORS=${CI:+ON}"
    -DSPILLWAY_BUILD_PYTHON=ON "-DPython_EXECUTABLE=$PWD/.venv/bin/python")
[ -z "${SPILLWAY_PEERS:-}" ] || options+=("-DSPILLWAY_PEERS=$SPILLWAY_PEERS")
if [ -n "${Halide_DIR:-}" ]; then
    options+=("-DHalide_DIR=$Halide_DIR")
else
    need_wheel 'lib/python3*/site-packages/halide' --no-deps halide==21.0.0
fi

.venv/bin/cmake -S . -B build -G Ninja --log-level WARNING "${options[@]}"
.venv/bin/cmake --build build --parallel "$(nproc)" --target "${@:-all}"
