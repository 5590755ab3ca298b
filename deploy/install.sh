#!/bin/sh
# Install or upgrade the hsscan service on Linux. The config and the scans are kept.
#   --wheelhouse DIR  use no network; make-wheelhouse.sh fills DIR
#   --root DIR        put the files under DIR, and leave this system's users and services alone
# PYTHON names the interpreter, if python3.14 is not on the PATH.
set -eu
refuse() { echo "$*" >&2; exit 2; }

here=$(cd "$(dirname "$0")" && pwd)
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
. "$here/find-python.sh"
if [ -z "$root" ]; then
    case $("$python" -c 'import os, sys; print(os.path.realpath(sys.executable))') in
        /home/* | /root/*) refuse "$python lies in a home folder, which the service cannot see. PYTHON names another one." ;;
    esac
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
if [ -z "$wheelhouse" ]; then
    wheelhouse=$work/wheelhouse
    sh "$here/make-wheelhouse.sh" "$wheelhouse" >/dev/null
fi
set -- "$wheelhouse"/hsscan-*.whl
[ $# -eq 1 ] && [ -f "$1" ] || refuse "$wheelhouse must hold one hsscan wheel. Make it with make-wheelhouse.sh."

umask 022
venv="$root/opt/hsscan"
pip_install() { "$into/bin/python" -m pip --isolated install -q --no-index --find-links "$wheelhouse" "$@"; }
into=$venv
if ! is_right_python "$venv/bin/python" pip; then # another Python's environment stays until the trial has passed
    into=$work/trial
    "$python" -m venv "$into"
fi
pip_install --dry-run "${1}[camera]" # an incomplete wheelhouse must not stop a service that works
if [ -z "$root" ] && systemctl is-active --quiet hsscan; then systemctl stop hsscan; fi
if [ "$into" != "$venv" ]; then
    into=$venv
    "$python" -m venv --clear "$venv"
fi
pip_install "${1}[camera]"
pip_install --force-reinstall --no-deps "$1" # also when its version number is the same

install -D -m 644 "$here/hsscan.service" "$root/etc/systemd/system/hsscan.service"
install -D -m 644 "$here/60-hsscan.rules" "$root/etc/udev/rules.d/60-hsscan.rules"
config="$root/etc/hsscan/config.toml"
[ -e "$config" ] || install -D -m 640 "$here/config.toml" "$config" # it may come to hold the token
if [ -n "$root" ]; then
    echo "Installed under $root."
    exit
fi

id hsscan >/dev/null 2>&1 ||
    useradd --system --user-group --home-dir /var/lib/hsscan --shell /usr/sbin/nologin hsscan
for group in dialout plugdev video; do
    groupadd --system --force "$group"
    usermod --append --groups "$group" hsscan # for the commands that are run as this user
done
chgrp hsscan "$config"
ln -sf "$venv/bin/hsscan" /usr/local/bin/hsscan
udevadm control --reload-rules
udevadm trigger --subsystem-match=usb --subsystem-match=usb-serial --subsystem-match=tty
systemctl daemon-reload
systemctl enable --now hsscan
echo "hsscan is running. Open http://127.0.0.1:8000, and describe your rig in $config."
