# shellcheck shell=bash
# Functions that install what is missing. The other scripts source this from the repository's root.

# usage: need_debian_packages PACKAGE...
need_debian_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian, so if the build fails, install your system's equivalents of: $*" >&2
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        [ "$(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    echo "Installing from Debian: ${missing[*]}"
    if ! { "${as_root[@]}" apt-get update -qq &&
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" >/dev/null; }; then
        echo "Could not install them. As root, run: apt-get install ${missing[*]}" >&2
        return 1
    fi
}

# usage: need_wheel FILE PIP_ARGUMENTS...    where FILE, a glob under $venv, shows that it is there.
need_wheel() {
    local venv=${venv:-.venv}
    compgen -G "$venv/$1" >/dev/null && return
    if [ ! -x "$venv/bin/pip" ]; then
        python3 -c 'import ensurepip' 2>/dev/null || need_debian_packages python3-venv
        python3 -m venv "$venv"
    fi
    echo "Installing from PyPI into $venv: ${*:2}"
    if ! "$venv/bin/pip" install --quiet --disable-pip-version-check "${@:2}"; then
        echo "Could not install it. Check pip's access to PyPI; for Halide, Halide_DIR can name your own." >&2
        return 1
    fi
}

need_pytorch() {
    need_wheel 'lib/python3*/site-packages/transformers' --no-compile torch transformers safetensors
}

# scikit-learn has two, and Pillow reads them.
need_photographs() {
    need_wheel 'lib/python3*/site-packages/sklearn' --no-deps scikit-learn
    need_wheel 'lib/python3*/site-packages/PIL' --no-compile pillow
}

need_matplotlib() {
    need_wheel 'lib/python3*/site-packages/matplotlib' --no-compile matplotlib
}

# What the tests use beside PyTorch. Any arguments go to pip too.
# shellcheck disable=SC2120  # only the test of the oldest PyTorch passes more packages
need_pytorch_tools() {
    need_wheel 'lib/python3*/site-packages/peft' --no-compile accelerate onnxruntime onnxscript peft "$@"
}
