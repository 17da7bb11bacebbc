#!/usr/bin/env bash
# Builds everything and runs the tests.
# usage: test.sh [CTEST_OPTIONS...]
#        test.sh --long [CTEST_OPTIONS...]      also runs the long ones
#        test.sh --seeds COUNT [opencl|cuda|cpu]    runs only the property tests, on that many seeds
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/install.sh
for package in numpy scipy pytest; do
    need_wheel "lib/python3*/site-packages/$package" "$package"
done
# Two pips must not run at once, so the build has all that it needs before PyTorch's long download starts.
scripts/build.sh spillway_runtime
(need_pytorch && need_pytorch_tools && need_matplotlib) &
installing=$!
scripts/build.sh
wait "$installing"
if [ "${1:-}" = --seeds ]; then
    export SPILLWAY_SEEDS=${2:?--seeds needs a count}
    launcher=()
    suite=Property
    case ${3:-opencl} in
    opencl) ;;
    cpu) suite=PropertyOnCpu ;;
    cuda) launcher=(test/on_cuda.sh build) ;;
    *) echo "--seeds runs on opencl, cuda or cpu, not on $3" >&2 && exit 2 ;;
    esac
    exec "${launcher[@]}" build/test/lowering_tests "--gtest_filter=$suite.*"
fi
selection=(--label-exclude long)
if [ "${1:-}" = --long ]; then
    selection=()
    shift
fi
test/on_cuda.sh build true
.venv/bin/ctest --test-dir build --parallel "$(nproc)" --output-on-failure --no-tests=error "${selection[@]}" "$@"
