#!/usr/bin/env bash
# Builds build/gpu-bundle/, which checks and times Spillway on a machine that has only a GPU's driver and libraries.
# usage: gpu-bundle.sh [FOLDER]    whose patterns the layer is then timed on
# Its Python package is for the version of $SPILLWAY_PYTHON, or by default of the checkout's own Python.
set -euo pipefail
fail() {
    echo "gpu-bundle.sh: $1" >&2
    exit 1
}
[ $# -le 1 ] || fail "it takes one folder of patterns, or none"
[ $# = 0 ] || [ -d "$1" ] || fail "$1: that is not a folder"
patterns=${1:+$(realpath -- "$1")}
cd "$(dirname "$0")/.."
scripts/build.sh bundle_programs
programs=build/apps/bundle
export LD_LIBRARY_PATH=$PWD/build/src:$PWD/build/src/sparse:$PWD/build/src/files${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
# The last bundle stays until this one is whole, and may hold the patterns.
work=build/gpu-bundle-work
bundle=$work/bundle
objects=$work/objects
rm -rf "$work"
trap 'rm -rf "$work"' EXIT
mkdir -p "$bundle"/{bin,data,lib} "$objects"/{cuda,opencl}

require_small() {
    [ "$(du -sb "$bundle" | cut -f1)" -lt $((64 << 20)) ] ||
        fail "the bundle would pass 64 MiB. Give it fewer patterns, or copy them yourself and use run --patterns."
}
if [ -n "$patterns" ]; then
    mkdir "$bundle/patterns"
    "$programs/run_all" --patterns "$patterns" --copy-patterns-to "$bundle/patterns"
    require_small
fi

# shellcheck disable=SC2016  # the inner shell expands them
printf '%s\n' cuda opencl | xargs -P 2 -I{} sh -ec '
    "$1/bundle_compile" "$4" "$2/$4" "$3"
    c++ -shared -o "$3/lib/libcases_$4.so" "$2/$4"/*.o' - "$programs" "$objects" "$bundle" {}

cp apps/bundle/run LICENSE "$bundle"
cp "$programs"/run_all "$bundle/bin"

# The other machine's Python may not be this one's, so the binding is compiled again.
ask_python() {
    "${SPILLWAY_PYTHON:-.venv/bin/python}" -c "import sysconfig; print(sysconfig.$1)"
}
nanobind=$(dirname "$(.venv/bin/python -m nanobind --include_dir)")
mkdir "$bundle/python"
cp -r python/spillway "$bundle/python"
cp examples/pytorch/{language_model,measure}.py "$bundle/python"
c++ -std=c++17 -O2 -fno-strict-aliasing -fvisibility=hidden -fPIC -shared -s -Iinclude -Isrc -I"$nanobind/include" \
    -I"$nanobind/ext/robin_map/include" -I"$(ask_python 'get_path("include")')" "$nanobind/src/nb_combined.cpp" \
    python/binding/{arrays,layers,openmp,place,sparse}.cpp -Lbuild/src/sparse -lspillway_sparse \
    -o "$bundle/python/spillway/_sparse$(ask_python 'get_config_var("EXT_SUFFIX")')"

if [ -e "$programs/libpeer_cuSPARSE.so" ]; then
    cp "$programs"/libpeer_cu{SPARSE,BLAS}.so "$bundle/lib"
else
    echo "There is no CUDA Toolkit here, so the bundle has no cuSPARSE or cuBLAS to compare with." >&2
fi
# Every library but the C and C++ runtimes, which the other machine must have at this one's versions or later.
ldd "$bundle"/bin/* |
    awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|pthread|gcc_s|stdc\+\+)\.so/ { print $3 }' | sort -u | xargs cp -L -t "$bundle/lib"
shopt -s nullglob
strip "$bundle"/bin/* "$bundle"/lib/lib{cases,peer,spillway}*
gzip "$bundle"/lib/libcases*
require_small
rm -rf build/gpu-bundle
mv "$bundle" build/gpu-bundle
echo "The bundle is build/gpu-bundle ($(du -sm build/gpu-bundle | cut -f1) MiB). Copy it to a machine with a GPU, and start its run script."
