#!/usr/bin/env bash
# Runs a test on Oclgrind's simulated device, and fails if it reports a race or an invalid access.
# usage: under_oclgrind.sh LOCAL_MEMORY_BYTES PROGRAM [ARGUMENTS...]
set -euo pipefail
if ! command -v oclgrind >/dev/null; then
    echo "oclgrind is not installed"
    [ -n "${CI:-}" ] && exit 1
    exit 77
fi
reports=$(mktemp)
trap 'rm -f "$reports"' EXIT
status=0
oclgrind --data-races --local-mem-size "$1" --max-errors 5 "${@:2}" 2>"$reports" || status=$?
cat "$reports" >&2
[ "$status" = 0 ]
! grep -qE 'data race|Invalid|divergence|Unaligned|OCLGRIND FATAL' "$reports"
