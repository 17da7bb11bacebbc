#!/usr/bin/env bash
# Fuzzes the file readers under ASan and UBSan, on one core. The corpus, and any input that fails, stay in build-fuzz/.
# usage: fuzz.sh [SECONDS]    600 by default
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/install.sh

seconds=${1:-600}
if ! [[ $seconds =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: fuzz.sh [SECONDS]" >&2
    exit 1
fi
need_debian_packages clang libclang-rt-14-dev libzip-dev zlib1g-dev
need_wheel 'lib/python3*/site-packages/scipy' scipy
if [ -n "${Halide_DIR:-}" ]; then
    halide=("$Halide_DIR/../../../include")
else
    need_wheel 'lib/python3*/site-packages/halide' --no-deps halide==21.0.0
    halide=(.venv/lib/python3*/site-packages/halide/include)
fi

mkdir -p build-fuzz/corpus
echo "Building build-fuzz/fuzz_readers"
clang++ -std=c++17 -O1 -g1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS \
    -Iinclude -Isrc -Itest -isystem "${halide[0]}" src/files/*.cpp src/support/output_file.cpp \
    src/sparse/formats/*.cpp src/sparse/data/{matrix,pattern,storage,tensor}.cpp test/files/{fuzz_readers,samples}.cpp \
    -lzip -lz -o build-fuzz/fuzz_readers
.venv/bin/python test/files/fuzz_seeds.py build-fuzz/corpus

# The most that a small file may allocate at once is 64 MiB, for the offsets of empty rows.
build-fuzz/fuzz_readers -max_total_time="$seconds" -max_len=4096 -malloc_limit_mb=65 -timeout=30 \
    -print_final_stats=1 -artifact_prefix=build-fuzz/ build-fuzz/corpus
