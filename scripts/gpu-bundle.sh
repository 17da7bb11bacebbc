#!/usr/bin/env bash
# Builds build/gpu-bundle/, which checks and times Spillway on a machine that has only a GPU's driver and libraries.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/build.sh bundle_programs
programs=build/apps/bundle
bundle=build/gpu-bundle
objects=build/gpu-bundle-objects
rm -rf "$bundle" "$objects"
mkdir -p "$bundle"/{bin,data,lib} "$objects"/{cuda,opencl}

# shellcheck disable=SC2016  # the inner shell expands them
printf '%s\n' cuda opencl | xargs -P 2 -I{} sh -ec '
    "$1/bundle_compile" "$4" "$2/$4" "$3"
    c++ -shared -o "$3/lib/libcases_$4.so" "$2/$4"/*.o' - "$programs" "$objects" "$bundle" {}
rm -r "$objects"

cp apps/bundle/run LICENSE "$bundle"
cp "$programs"/run_{all,layer,pipeline} "$bundle/bin"
if [ -e "$programs/libpeer_nvidia.so" ]; then
    cp "$programs/libpeer_nvidia.so" "$bundle/lib"
else
    echo "There is no CUDA Toolkit here, so the bundle has no cuSPARSE or cuBLAS to compare with." >&2
fi
# Every library but the C and C++ runtimes, which the other machine must have at this one's versions or later.
LD_LIBRARY_PATH=build/src:build/src/sparse:build/src/files ldd "$bundle"/bin/* |
    awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|pthread|gcc_s|stdc\+\+)\.so/ { print $3 }' | sort -u | xargs cp -L -t "$bundle/lib"
strip "$bundle"/bin/* "$bundle"/lib/lib{cases,peer,spillway}*
echo "The bundle is $bundle ($(du -sm "$bundle" | cut -f1) MB). Copy it to a machine with a GPU, and start its run script."
