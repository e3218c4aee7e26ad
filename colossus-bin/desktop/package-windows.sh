#!/usr/bin/env bash
# Builds Desktop's installer for Windows, with MinGW and NSIS: package-windows.sh OUT SIDECAR [PROFILE]
# SIDECAR is a `colossus.exe` of the same version.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
out=${1:?name a folder for the installer} sidecar=${2:?name a colossus.exe} profile=${3:-release}
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$here/Cargo.toml")
target=x86_64-pc-windows-gnu
built=${CARGO_TARGET_DIR:-$here/target}/$target/${profile/#dev/debug}
files=$(mktemp -d)
trap 'rm -rf "$files"' EXIT

npm --prefix "$here/.." run --silent page
cargo build --locked --manifest-path "$here/Cargo.toml" --target "$target" --profile "$profile" --features window

x86_64-w64-mingw32-strip -o "$files/colossus-desktop.exe" "$built/colossus-desktop.exe"
x86_64-w64-mingw32-strip -o "$files/colossus.exe" "$sidecar"
cp "$built/WebView2Loader.dll" "$here"/../../LICENSE-{APACHE,MIT} "$files"
mkdir -p "$out"
makensis -V2 -WX -DVERSION="$version" -DFILES="$files" \
    -DOUT="$(realpath "$out")/colossus-desktop-$version-setup.exe" "$here/installer.nsi"
