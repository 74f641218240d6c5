#!/bin/bash
# The part of scripts/wine that runs inside the chroot.
set -euo pipefail
export PATH=/usr/bin LANG=C.UTF-8 HOME=/root XDG_RUNTIME_DIR=/tmp
export WINEPREFIX=/prefix WINEDEBUG=-all WINEDLLOVERRIDES=mshtml,winemenubuilder.exe=
export WINDOWS_TOOLS=Z:/opt/windows PYTHONPATH=Z:/opt/windows/packages PYTHONDONTWRITEBYTECODE=1

mkdir -p "$WINEPREFIX"
# Wine's own services would otherwise hold the pipe below open.
wineserver --persistent
WINEDLLOVERRIDES=mscoree,mshtml= wineboot >/dev/null 2>&1
cd /checkout/tests/windows
# Windows programs cannot write to every kind of Unix file, but they can to a pipe.
wine /opt/windows/python/python.exe -m pytest -p no:cacheprovider "$@" </dev/null > >(cat) 2>&1
