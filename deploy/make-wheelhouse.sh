#!/bin/sh
# Gather hsscan and all that it needs into a folder, for a laptop with no internet.
# Run it with the laptop's system and processor. PYTHON names the interpreter, if python3.14 is not on the PATH.
set -eu
[ $# -eq 1 ] || { echo "Usage: $0 WHEELHOUSE" >&2; exit 2; }
source=$(cd "$(dirname "$0")/.." && pwd)
. "$source/deploy/find-python.sh"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$python" -m venv "$work"
pip="$work/bin/pip"
# The usual torch brings several GB of CUDA, which scanning does not use.
torch=$(cd "$source" && "$python" -Bc 'import run; print(run.CPU_TORCH)')
index=$(cd "$source" && "$python" -Bc 'import run; print(run.CPU_TORCH_INDEX)')
"$pip" download -q --no-deps --dest "$1" --no-index "$torch" 2>/dev/null ||
    "$pip" download -q --no-deps --dest "$1" --retries 0 --timeout 10 --index-url "$index" "$torch" 2>/dev/null || {
    echo "The CPU build of torch is out of reach. Taking the usual, larger one." >&2
    torch=torch
}
"$pip" wheel -q --wheel-dir "$1" --find-links "$1" "$torch" "${source}[camera]"

cp -R "$source/deploy/." "$1/deploy"
echo "Copy $1 to the laptop, and there run: sudo sh WHEELHOUSE/deploy/install.sh --wheelhouse WHEELHOUSE"
