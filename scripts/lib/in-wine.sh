#!/usr/bin/env bash
# The part of scripts/test-windows.sh that runs inside its namespace, with a fresh home.
#
# usage: in-wine.sh <unit tests' .exe> <binary tests' .exe> -- [filter]...
set -euo pipefail
programs=("$1" "$2")
shift 3

ip link set lo up
export WINEPREFIX=$HOME/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree=;mshtml=;winemenubuilder.exe='
{
    wine wineboot --init
    wine winecfg -v win10
    # The tests name files without a drive, so their temporary folders have to be on the checkout's.
    mkdir "$HOME/tmp"
    for name in TEMP TMP; do
        wine reg add 'HKCU\Environment' /f /v $name /d "Z:${HOME//\//\\}\\tmp"
    done
    wineserver --wait
    cp "$HOME/bcryptprimitives.dll" "$WINEPREFIX/drive_c/windows/system32/"
    # Wine's services start now. Later they would inherit a test's pipes, and hold them open.
    wineserver --persistent
    wine wineboot
} >"$HOME/boot.log" 2>&1

skips=()
while read -r name reason; do
    [[ $name == [a-z]* ]] || continue
    echo "SKIPPED $name: $reason"
    skips+=(--skip "$name")
done <tests/binary/platforms/skipped-under-wine.txt

status=0
for program in "${programs[@]}"; do
    # Wine's server spins while a socket is half closed, and a fixture may keep one until its process ends.
    wine "$program" --list "${skips[@]}" "$@" | sed -n 's/: test.*//p' |
        xargs --no-run-if-empty --max-args 20 wine "$program" --test-threads 3 --exact || status=1
done
wineserver --kill
exit $status
