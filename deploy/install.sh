#!/bin/sh
# Install or upgrade the hsscan service on Linux. The config and the scans are kept.
#   --wheelhouse DIR  use no network; make-wheelhouse.sh fills DIR
#   --root DIR        put the files under DIR, and leave this system's users and services alone
# PYTHON names the interpreter.
set -eu
refuse() { echo "$*" >&2; exit 2; }

here=$(cd "$(dirname "$0")" && pwd)
python=${PYTHON:-python3}
wheelhouse='' root=''
while [ $# -gt 0 ]; do
    case "$1:${2:+given}" in
        --wheelhouse:given) wheelhouse=$2 ;;
        --root:given) root=$2 ;;
        *) refuse "Usage: $0 [--wheelhouse DIR] [--root DIR]" ;;
    esac
    shift 2
done

[ -n "$root" ] || [ "$(id -u)" = 0 ] || refuse "Run this with sudo."
"$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
    refuse "hsscan needs Python 3.11 or newer, with venv (Debian: python3-venv). PYTHON names another one."
if [ -z "$wheelhouse" ]; then
    wheelhouse=$(mktemp -d)
    trap 'rm -rf "$wheelhouse"' EXIT
    sh "$here/make-wheelhouse.sh" "$wheelhouse" >/dev/null
fi
set -- "$wheelhouse"/hsscan-*.whl
[ $# -eq 1 ] && [ -f "$1" ] || refuse "$wheelhouse must hold one hsscan wheel. Make it with make-wheelhouse.sh."

umask 022
venv="$root/opt/hsscan"
pip_install() { "$venv/bin/python" -m pip --isolated install -q --no-index --find-links "$wheelhouse" "$@"; }
[ -x "$venv/bin/python" ] || "$python" -m venv "$venv"
pip_install --dry-run "$1" # an incomplete wheelhouse must not stop a service that works
if [ -z "$root" ] && systemctl is-active --quiet hsscan; then systemctl stop hsscan; fi
pip_install "$1"
pip_install --force-reinstall --no-deps "$1" # also when its version number is the same

install -D -m 644 "$here/hsscan.service" "$root/etc/systemd/system/hsscan.service"
install -D -m 644 "$here/60-hsscan.rules" "$root/etc/udev/rules.d/60-hsscan.rules"
config="$root/etc/hsscan/config.toml"
[ -e "$config" ] || install -D -m 640 "$here/config.toml" "$config" # it may come to hold the token
if [ -n "$root" ]; then
    echo "Installed under $root."
    exit
fi

for group in dialout plugdev; do groupadd --system --force "$group"; done
id hsscan >/dev/null 2>&1 ||
    useradd --system --user-group --groups dialout,plugdev --home-dir /var/lib/hsscan --shell /usr/sbin/nologin hsscan
chgrp hsscan "$config"
ln -sf "$venv/bin/hsscan" /usr/local/bin/hsscan
udevadm control --reload-rules
udevadm trigger --subsystem-match=usb --subsystem-match=tty
systemctl daemon-reload
systemctl enable --now hsscan
echo "hsscan is running. Open http://127.0.0.1:8000, and describe your rig in $config."
