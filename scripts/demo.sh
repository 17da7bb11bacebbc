#!/usr/bin/env bash
# Builds the spillway command and runs its demo.
# usage: demo.sh [WEIGHTS.smtx]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
log=$(mktemp)
trap 'rm -f "$log"' EXIT
# Only a first build has anything worth showing.
if [ -x "$root/build/bin/spillway" ]; then
    "$root/scripts/build.sh" spillway >"$log" 2>&1 || { cat "$log" >&2 && exit 1; }
else
    "$root/scripts/build.sh" spillway
fi
"$root/build/bin/spillway" demo "$@"
