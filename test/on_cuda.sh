#!/usr/bin/env bash
# Runs a test on CUDA: on a GPU if there is one, and otherwise on the interpreter. It says which.
# SPILLWAY_CUDA=interpreter takes the interpreter even beside a GPU.
# usage: on_cuda.sh BUILD_FOLDER PROGRAM [ARGUMENTS...]
set -euo pipefail
probe='
import ctypes
driver, name = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(256)
assert driver.cuInit(0) == 0 and driver.cuDeviceGetName(name, len(name), 0) == 0
print(name.value.decode())'
if [ "${SPILLWAY_CUDA:-}" = interpreter ] || ! device=$(python3 -c "$probe" 2>/dev/null); then
    LD_LIBRARY_PATH=$(realpath "$1")/test/interpreter${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    export LD_LIBRARY_PATH
    device=$(python3 -c "$probe")
fi
echo "CUDA runs on $device."
SPILLWAY_TEST_GPU=cuda exec "${@:2}"
