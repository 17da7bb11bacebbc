#!/usr/bin/env bash
# Builds and runs a user's project outside the checkout.
# usage: package_test.sh WAY CMAKE SOURCE_DIR BUILD_DIR HALIDE_DIR
#   installed    finds the build, once it is installed
#   directive    fetches the directive alone, and then finds what that installs
#   fetched      fetches everything, with a kernel of its own. It builds every kernel again, so it is a long test
set -euo pipefail
way=$1 cmake=$2 source=$3 build=$4 halide=$5
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
if [ -z "${CI:-}" ] && ! compgen -G "/etc/OpenCL/vendors/*.icd" >/dev/null; then
    echo "there is no OpenCL driver" && exit 77
fi
cp -r "$source/test/package" "$scratch/consumer"

build_and_run() {
    local folder=$scratch/$1
    "$cmake" -S "$scratch/consumer" -B "$folder" "${@:2}"
    "$cmake" --build "$folder" --parallel 2
    for program in jit variants aot aot_static; do
        "$folder/$program"
    done
    [ "$(ldd "$folder/aot_static" | grep -c spillway)" = 0 ]
}

if [ "$way" = installed ]; then
    "$cmake" --install "$build" --prefix "$scratch/prefix"
    "$scratch/prefix/bin/spillway" --version
    options=("-DCMAKE_PREFIX_PATH=$scratch/prefix")
else
    # A repository of the working tree, so that uncommitted changes are tested too.
    git init --quiet --initial-branch main "$scratch/spillway"
    cp -r "$source"/{CMakeLists.txt,LICENSE,cmake,generators,include,src} "$scratch/spillway"
    git -C "$scratch/spillway" add .
    git -C "$scratch/spillway" -c user.name=test -c user.email=test@example.invalid commit --quiet --message Snapshot
    fetching=("-DSPILLWAY_GIT_URL=file://$scratch/spillway" "-DHalide_DIR=$halide")
    options=("${fetching[@]}" -DSPILLWAY_TUNED_KERNELS=BFloat16:2x3)
fi

if [ "$way" = directive ]; then
    "$cmake" -S "$scratch/consumer" -B "$scratch/configured" "${options[@]}"
    build_and_run alone "${fetching[@]}" -DSPILLWAY_SPARSE=OFF
    "$cmake" --install "$scratch/alone" --prefix "$scratch/prefix"
    [ "$(grep -c LIBZIP "$scratch/alone/CMakeCache.txt")" = 0 ]
    [ -z "$(find "$scratch/prefix" -iname '*sparse*')" ]
    build_and_run build "-DCMAKE_PREFIX_PATH=$scratch/prefix"
    exit 0
fi

if [ "$way" = installed ]; then
    cp -r "$source/examples/top_k" "$scratch"
    for features in "" opencl; do
        "$cmake" -S "$scratch/top_k" -B "$scratch/top_k/build" "${options[@]}" "-DTOP_K_FEATURES=$features"
        "$cmake" --build "$scratch/top_k/build" --parallel 2
        HL_NUM_THREADS=2 POCL_MAX_PTHREAD_COUNT=2 "$scratch/top_k/build/search" | diff - <(printf '%s\n' \
            '999 998 997 996' '-inf -inf -inf -inf' '1001 1000 -inf -inf' 'The pool took 8064 bytes.')
    done
fi

build_and_run build "${options[@]}"

# The loader stops at the first file of a name, so empty ones hide the drivers.
mkdir "$scratch/no-drivers"
touch "$scratch"/no-drivers/lib{OpenCL,cuda}.so{,.1}
LD_LIBRARY_PATH=$scratch/no-drivers "$scratch/build/layer" "$scratch/trained.npz" | tee "$scratch/schedules"
[ "$way" = installed ] || grep -qx blocks "$scratch/schedules"
libraries=$(ldd "$scratch/build/aot" "$scratch/build/layer")
! grep -E 'libHalide|libOpenCL|libcuda' <<<"$libraries"
