#!/usr/bin/env bash
# Builds build/gpu-bundle/, which checks and times Spillway on a machine that has only a GPU's driver and libraries.
# usage: gpu-bundle.sh [FOLDER]    whose patterns the layer is then timed on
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
    "$programs/bundle_patterns" "$patterns" "$bundle"
    require_small
fi

# shellcheck disable=SC2016  # the inner shell expands them
printf '%s\n' cuda opencl | xargs -P 2 -I{} sh -ec '
    "$1/bundle_compile" "$4" "$2/$4" "$3"
    c++ -shared -o "$3/lib/libcases_$4.so" "$2/$4"/*.o' - "$programs" "$objects" "$bundle" {}

cp apps/bundle/run LICENSE "$bundle"
cp "$programs"/run_{all,layer,pipeline} "$bundle/bin"
if [ -e "$programs/libpeer_cuSPARSE.so" ]; then
    cp "$programs"/libpeer_cu{SPARSE,BLAS}.so "$bundle/lib"
else
    echo "There is no CUDA Toolkit here, so the bundle has no cuSPARSE or cuBLAS to compare with." >&2
fi
# Every library but the C and C++ runtimes, which the other machine must have at this one's versions or later.
LD_LIBRARY_PATH=build/src:build/src/sparse:build/src/files ldd "$bundle"/bin/* |
    awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|pthread|gcc_s|stdc\+\+)\.so/ { print $3 }' | sort -u | xargs cp -L -t "$bundle/lib"
shopt -s nullglob
strip "$bundle"/bin/* "$bundle"/lib/lib{cases,peer,spillway}*
gzip "$bundle"/lib/libcases*
require_small
rm -rf build/gpu-bundle
mv "$bundle" build/gpu-bundle
echo "The bundle is build/gpu-bundle ($(du -sm build/gpu-bundle | cut -f1) MiB). Copy it to a machine with a GPU, and start its run script."
