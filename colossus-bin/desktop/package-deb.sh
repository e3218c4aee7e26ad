#!/usr/bin/env bash
# Builds a .deb of Desktop that holds its sidecar: package-deb.sh OUT [SIDECAR [PROFILE]]
# SIDECAR is a `colossus` of the same version. Without it, one is built.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
out=${1:?name a folder for the package} sidecar=${2:-} profile=${3:-release}
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$here/Cargo.toml")
top=$(mktemp -d)
trap 'rm -rf "$top"' EXIT

if [ -z "$sidecar" ]; then
    cargo build --locked --manifest-path "$here/../Cargo.toml" --release
    sidecar=${CARGO_TARGET_DIR:-$here/../../target}/release/colossus
fi
npm --prefix "$here/.." run --silent page
cargo build --locked --manifest-path "$here/Cargo.toml" --profile "$profile" --features window

# Desktop finds the sidecar beside itself, and that is not on the PATH.
install -Ds -t "$top/usr/lib/colossus-desktop" "${CARGO_TARGET_DIR:-$here/target}/${profile/#dev/debug}/colossus-desktop"
install -Ds "$sidecar" "$top/usr/lib/colossus-desktop/colossus"
install -Dm644 "$here/icons/icon.png" "$top/usr/share/icons/hicolor/256x256/apps/colossus-desktop.png"
install -Dm644 -t "$top/usr/share/doc/colossus-desktop" "$here"/../../LICENSE-*
install -d "$top" "$top"/{DEBIAN,usr/bin,usr/share/applications}
ln -s ../lib/colossus-desktop/colossus-desktop "$top/usr/bin"
cat >"$top/usr/share/applications/colossus-desktop.desktop" <<'END'
[Desktop Entry]
Type=Application
Name=Colossus
Comment=Run agents in your folders
Exec=colossus-desktop
Icon=colossus-desktop
Categories=Development;
END
cat >"$top/DEBIAN/control" <<END
Package: colossus-desktop
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: The Colossus project
Depends: libwebkit2gtk-4.1-0, libgtk-3-0
Recommends: gnome-keyring
Section: devel
Priority: optional
Description: Run agents in your folders, and approve or undo what they change
END
mkdir -p "$out"
dpkg-deb --build --root-owner-group -Zgzip -z"$([ "$profile" = dev ] && echo 1 || echo 9)" "$top" "$out"
