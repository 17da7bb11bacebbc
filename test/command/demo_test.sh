#!/usr/bin/env bash
# usage: demo_test.sh SPILLWAY
set -euo pipefail
spillway=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

expect_one_line_error() {
    if "$spillway" demo "$1" >"$scratch/out" 2>"$scratch/err"; then
        echo "accepted $1" && exit 1
    fi
    cat "$scratch/out" "$scratch/err"
    [ ! -s "$scratch/out" ]
    [ "$(wc -l <"$scratch/err")" = 1 ]
    grep -qF "$2" "$scratch/err"
}

printf '2, 3, 3\n0 1 3\n2 0\n' >"$scratch/short.smtx"
expect_one_line_error "$scratch/short.smtx" "short.smtx:3: expected 3 column indices"
expect_one_line_error "$scratch/missing.smtx" "missing.smtx: No such file"
expect_one_line_error "$scratch" "Is a directory"

printf '2, 3, 3\n0 1 3\n2 0 1\n' >"$scratch/whole.smtx"
if ! "$spillway" demo "$scratch/whole.smtx" >"$scratch/out" 2>&1; then
    cat "$scratch/out"
    [ -z "${CI:-}" ] && grep -q "needs an OpenCL device" "$scratch/out" && exit 77
    exit 1
fi
cat "$scratch/out"
[ "$(grep -c "equals the CPU's" "$scratch/out")" = 8 ]
grep -q "2 outputs, 3 inputs and 3 nonzeros" "$scratch/out"
grep -q "GFLOP/s" "$scratch/out"
