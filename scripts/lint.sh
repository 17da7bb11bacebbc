#!/usr/bin/env bash
# Checks the format of all code, then runs clang-tidy, shellcheck, ruff and mypy. Build first.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/install.sh
need_debian_packages clang-format clang-tidy shellcheck
need_wheel bin/ruff ruff
need_wheel bin/mypy mypy
need_pytorch
need_matplotlib

files() {
    git ls-files --cached --others --exclude-standard -z "$@"
}
files '*.cpp' '*.h' | xargs -0 clang-format --dry-run --Werror
files '*.sh' .ci/run apps/bundle/run | xargs -0 shellcheck --external-sources
files '*.py' '*.pyi' | xargs -0 .venv/bin/ruff check --no-cache --quiet
files '*.py' '*.pyi' | xargs -0 .venv/bin/ruff format --no-cache --quiet --diff
MYPYPATH=python .venv/bin/mypy

# clang-tidy spends nearly all of its time in Halide.h, so it gets each group of sources as one file.
halide=$(sed -n 's|^Halide_DIR:[A-Z]*=||p' build/CMakeCache.txt)/../../../include
rm -rf build/lint
mkdir -p build/lint
group() {
    files "${@:2}" | xargs -0 printf "#include \"$PWD/%s\"  // NOLINT(bugprone-suspicious-include)\n" >"build/lint/$1.cpp"
}
group lowering 'src/lowering/*.cpp' 'src/explain/*.cpp' 'src/compare/*.cpp'
group runtime 'src/runtime/*.cpp' 'src/report/*.cpp' 'src/tuning/*.cpp'
group sparse 'src/sparse/*.cpp'
group files 'src/files/*.cpp' 'src/support/*.cpp'
group generators 'generators/*.cpp'
group apps 'apps/command/*.cpp' 'apps/workloads/*.cpp' 'examples/pipelines/*.cpp' ':(glob)apps/bench/*.cpp' apps/bench/peers/dense_limits.cpp
group bundle apps/bundle/{cases,main,pipeline_cases,report}.cpp
group bundle_compile apps/bundle/{compile,compiler}.cpp
group lowering_tests 'test/lowering/*.cpp' 'test/property/*.cpp' 'test/compare/*.cpp' 'test/explain/*.cpp' test/support/halide_test.cpp \
    test/cuda/arithmetic_test.cpp
group other_tests 'test/runtime/*_test.cpp' test/support/{cuda_spy,gpu_log,gpu_test,opencl_spy,thread_sanitizer}.cpp test/cuda/{counts,planted_faults}_test.cpp
group interpreter 'test/cuda/device/*.cpp'
group layer_tests ':(glob)test/sparse/*.cpp' ':!test/sparse/gpu_counts.cpp'
group binding 'python/binding/*.cpp'
group file_tests 'test/files/*.cpp'
group test_generators 'test/*generator.cpp' 'examples/*generator.cpp' test/package/jit.cpp test/docs/context.h
# The generators of the package test and of the example make the headers that their programs include.
echo 'int differences(struct halide_buffer_t *);' >build/lint/differences.h
echo 'using B = struct halide_buffer_t *; int top_k(B, B, B, B, B);' >build/lint/top_k.h

programs=(apps/*.cpp apps/bench/peers/main.cpp examples/*.cpp
    test/package/{aot,layer,variants}.cpp test/sparse/gpu_counts.cpp examples/top_k/main.cpp)
system_headers=()
for headers in "$(.venv/bin/python -m nanobind --include_dir)" "$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("include"))')"; do
    system_headers+=(-isystem "$headers")
done
if [ -e /usr/local/cuda/include/cusparse.h ]; then
    programs+=(apps/bundle/nvidia/*.cpp test/bundle/nvidia_on_cpu.cpp)
    system_headers+=(-isystem /usr/local/cuda/include)
else
    echo "clang-tidy skips the GPU peers, since there is no CUDA Toolkit."
fi
if [ -d build-peers/onednn ]; then
    programs+=(apps/bench/peers/{eigen,mkl,mkl_dense,onednn}.cpp)
    for headers in build-peers/venv/{include,lib/python3*/site-packages/torch/include} build-peers/onednn/include /usr/include/eigen3; do
        system_headers+=(-isystem "$headers")
    done
    # PyTorch's headers need C++20, and declare a Tensor of their own.
    clang-tidy --quiet --checks=-bugprone-forward-declaration-namespace apps/bench/peers/torch.cpp -- -std=c++20 \
        -Iinclude -Isrc -Iapps "${system_headers[@]}"
else
    echo "clang-tidy skips the CPU peers until scripts/bench.sh has installed their headers."
fi

printf '%s\0' build/lint/*.cpp "${programs[@]}" |
    xargs -0 -P "$(nproc)" -I{} clang-tidy --quiet --config-file=.clang-tidy --header-filter="^$PWD/[^b.]" {} -- \
        -std=c++17 -mavx2 -mfma -mf16c -I"$PWD/include" -I"$PWD/src" -I"$PWD/apps" -I"$PWD/examples" -I"$PWD/generators" -I"$PWD/test" -isystem "$halide" \
        -isystem build/generators -isystem build/test/runtime -isystem build/lint "${system_headers[@]}" \
        -DSPILLWAY_EIGEN='""' -DSPILLWAY_VERSION='""' -DSPILLWAY_PTXAS='""' -DSPILLWAY_BLUR_PLAN='""' \
        -DSPILLWAY_AUTOSCHEDULER='""'
