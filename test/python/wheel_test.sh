#!/usr/bin/env bash
# Installs the package from its git URL, and as a wheel, in fresh environments, and runs a pruned model in each.
# usage: wheel_test.sh PYTHON    which has PyTorch and Transformers
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$root"/examples/pytorch/*.py .
borrowed=$("$1" -c 'import site; print(site.getsitepackages()[0])')
export PIP_CACHE_DIR=$scratch/cache PIP_DISABLE_PIP_VERSION_CHECK=1
unset PYTHONPATH

run_in() {
    "$1/bin/python" -c 'from spillway.sparse import Layer; assert Layer([[0, 2]]).forward([1, 3]) == 6'
    # PyTorch takes minutes to install.
    echo "$borrowed" >"$("$1/bin/python" -c 'import site; print(site.getsitepackages()[0])')/borrowed.pth"
    "$1/bin/python" -c 'import spillway.halide as sh, sys; assert sh.runtime_library.startswith(sys.prefix)'
    "$1/bin/python" prune.py distilbert/distilbert-base-uncased --method magnitude --check-only
}

# For a URL that names a commit, pip keeps the wheel that it builds.
"$1" -m venv from-git
from-git/bin/pip install --quiet "git+file://$root@$(git -C "$root" rev-parse HEAD)"
run_in from-git

"$1" -m venv from-wheel
PATH=/no/compiler from-wheel/bin/pip install --quiet "$(find cache -name 'spillway-*.whl')"
run_in from-wheel
GLOO_SOCKET_IFNAME=lo from-wheel/bin/python -m torch.distributed.run --standalone --local-addr 127.0.0.1 \
    --nproc-per-node 2 finetune.py --method RigL --steps 6
