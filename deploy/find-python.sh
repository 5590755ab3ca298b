# Read by the other scripts. Sets `python` to $PYTHON, or else to a fitting interpreter on the PATH.
version=3.14 # as in .python-version, which a wheelhouse does not carry

# is_right_python INTERPRETER MODULE: it is of that version, and has the module.
is_right_python() {
    "$1" -c "import sys, $2; sys.exit('%d.%d' % sys.version_info[:2] != '$version')" 2>/dev/null
}

python=${PYTHON:-python$version}
[ -n "${PYTHON:-}" ] || is_right_python "$python" ensurepip || python=python3
is_right_python "$python" ensurepip || {
    echo "hsscan needs Python $version with venv (Debian: python$version-venv)." \
        "Put python$version on the PATH, or name it in PYTHON." >&2
    exit 2
}
