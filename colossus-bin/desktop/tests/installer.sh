#!/usr/bin/env bash
# Installs and uninstalls Desktop under Wine: installer.sh SETUP.EXE
# `.ci/release desktop_under_wine` runs this.
set -euo pipefail
trap 'echo "line $LINENO has failed: $BASH_COMMAND" >&2' ERR

: "${WINEPREFIX:?name a prefix for tests, since this deletes a home in it}"
setup=$1
local_data=$(winepath "$(wine cmd /c 'echo %LOCALAPPDATA%' | tr -d '\r')")
programs="$local_data/Programs/Colossus Desktop"
home=$local_data/ColossusDesktopHome
scratch=$(mktemp -d)
trap 'rm -rf "$scratch" "$home"' EXIT
unset COLOSSUS_HOME COLOSSUS_BIN

# With `_?=`, an uninstaller does not hand over to a copy of itself, so it can be waited for.
uninstall() { # options
    cp "$programs/uninstall.exe" "$scratch"
    local folder
    # NSIS takes the rest of its command line as the folder, so that must not be quoted.
    read -r -a folder <<<"_?=$(winepath --windows "$programs")"
    wine "$scratch/uninstall.exe" /S "$@" "${folder[@]}"
}

assert_cleanup_is_refused() {
    if uninstall /DELETEHOME; then
        echo "the cleanup was not refused" >&2
        exit 1
    fi
    [ -e "$home/desktop/settings.json" ]
    [ -e "$programs/colossus-desktop.exe" ]
}

echo "The installed sidecar accepts the home that Desktop makes."
wine "$setup" /S
mkdir "$scratch/shop"
touch "$scratch/printed"
wine "$programs/colossus-desktop.exe" --web "$(winepath --windows "$scratch/shop")" >"$scratch/printed" 2>&1 &
running=$!
for _ in {1..120}; do
    grep -q '^http://127.0.0.1' "$scratch/printed" && break
    sleep 1
done
grep -q shop "$home/desktop/settings.json" || { cat "$scratch/printed" && false; }

echo "A running Desktop keeps the home."
assert_cleanup_is_refused
wine "$programs/colossus-desktop.exe" --remove-default-home 2>"$scratch/refusal" || true
grep -q 'is in use' "$scratch/refusal"
kill "$running"
wineserver --wait

echo "The command line's state keeps the home."
mkdir -p "$home/workspaces/0a1b/cli"
assert_cleanup_is_refused
rm -r "$home/workspaces/0a1b"

echo "Uninstalling keeps the home."
uninstall
[ ! -e "$programs" ]
[ -e "$home/desktop/settings.json" ]

echo "The cleanup deletes the default home, and not the one in COLOSSUS_HOME."
wine "$setup" /S
mkdir -p "$scratch/other/desktop"
COLOSSUS_HOME=$(winepath --windows "$scratch/other") uninstall /DELETEHOME
[ ! -e "$programs" ]
[ ! -e "$home" ]
[ -e "$scratch/other/desktop" ]
