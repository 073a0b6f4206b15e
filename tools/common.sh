# shellcheck shell=bash
# What the checks in this folder share. Each works in build/NAME, and leaves the usual build alone.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export GENEIMPUTE_SHARED=${GENEIMPUTE_SHARED:-$(dirname "$root")/shared}
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_QUIET=1

# need HINT PROGRAM...: stop if a program is missing.
need() {
    for program in "${@:2}"; do
        command -v "$program" >/dev/null || { echo "$program is missing: $1" >&2; exit 1; }
    done
}

# enter_copy NAME: copy the sources to build/NAME/source and go there. $work is build/NAME.
# The files keep their times, so that the next run builds only what changed.
enter_copy() {
    work=$root/build/$1
    mkdir -p "$work/source"
    cd "$work/source"
    find . -mindepth 1 -maxdepth 1 ! -name build -exec rm -rf {} +
    tar -c -C "$root" --exclude=./build --exclude=./dist --exclude='./.*' --exclude='*.so' \
        --exclude='*.egg-info' --exclude=__pycache__ . | tar -x
    export PYTHONPATH=$PWD
}

# requirements [EXTRA...]: those of a plain install and of the extras, one to a line.
requirements() {
    python3 -c '
import sys, tomllib
project = tomllib.load(open("pyproject.toml", "rb"))["project"]
extras = project["optional-dependencies"]
print(*project["dependencies"], *(line for name in sys.argv[1:] for line in extras[name]), sep="\n")
' "$@"
}
