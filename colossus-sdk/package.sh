#!/usr/bin/env bash
# Builds the wheels and the npm packages that carry a release's programs.
set -euo pipefail

if [ $# -ne 2 ]; then
    cat >&2 <<'END'
Usage: package.sh RELEASE OUT

  RELEASE  A folder with this version's archives, from colossus-bin/install/release.sh
  OUT      The folder for a wheel and an npm package for each archive, and for the main npm package

It needs uv and npm.
END
    exit 2
fi

here=$(cd "$(dirname "$0")" && pwd)
release=$(cd "$1" && pwd)
mkdir -p "$2"
out=$(cd "$2" && pwd)
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$here/../Cargo.toml")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Sets `tag` for pip, and `os` and `cpu` for npm. A static program runs with any C library.
describe() { # target
    case $1 in
    x86_64-unknown-linux-musl) os=linux cpu=x64 tag=manylinux2014_x86_64.musllinux_1_1_x86_64 ;;
    aarch64-unknown-linux-musl) os=linux cpu=arm64 tag=manylinux2014_aarch64.musllinux_1_1_aarch64 ;;
    x86_64-apple-darwin) os=darwin cpu=x64 tag=macosx_10_12_x86_64 ;;
    aarch64-apple-darwin) os=darwin cpu=arm64 tag=macosx_11_0_arm64 ;;
    x86_64-pc-windows-msvc) os=win32 cpu=x64 tag=win_amd64 ;;
    *) echo "no package is defined for $1; move its archive out of the release" >&2 && exit 1 ;;
    esac
}

unpack_program() { # archive, folder
    mkdir -p "$2"
    tar -xzf "$1" -C "$2" --exclude 'LICENSE-*'
}

build_wheel() { # archive
    local source=$work/python-$tag
    mkdir "$source"
    cp -RL "$here"/python/{pyproject.toml,README.md,LICENSE-*,src} "$source"
    find "$source" -name __pycache__ -prune -exec rm -r {} +
    unpack_program "$1" "$source/src/colossus_runtime/bin"
    uv build --quiet --wheel --out-dir "$source/dist" "$source"
    uvx --quiet wheel@0.48.0 tags --remove --platform-tag "$tag" "$source"/dist/*.whl
    mv "$source"/dist/*.whl "$out"
}

build_npm_program() { # archive
    local source=$work/npm-$os-$cpu
    unpack_program "$1" "$source/bin"
    cp -L "$here"/LICENSE-* "$source"
    cat >"$source/package.json" <<END
{
  "name": "colossus-runtime-$os-$cpu",
  "version": "$version",
  "description": "The program of colossus-runtime, for $os on $cpu.",
  "license": "MIT OR Apache-2.0",
  "os": ["$os"],
  "cpu": ["$cpu"],
  "preferUnplugged": true
}
END
    (cd "$source" && npm pack --silent --pack-destination "$out")
}

build_npm_main() { # its optional dependencies, as `npm pkg set` takes them
    mkdir "$work/npm"
    cp -RL "$here"/typescript/{.npmrc,package*.json,tsconfig.json,README.md,LICENSE-*,src} "$work/npm"
    cd "$work/npm"
    npm ci --silent --no-fund --no-audit
    npm run --silent build
    npm pkg delete devDependencies scripts prettier
    npm pkg set "version=$version" "$@"
    npm pack --silent --pack-destination "$out"
}

programs=()
for archive in "$release/colossus-$version"-*.tar.gz; do
    [ -e "$archive" ] || { echo "$release has no archive of $version; build one with release.sh" >&2 && exit 1; }
    target=${archive##*/colossus-"$version"-}
    describe "${target%.tar.gz}"
    build_wheel "$archive"
    build_npm_program "$archive"
    programs+=("optionalDependencies.colossus-runtime-$os-$cpu=$version")
done
build_npm_main "${programs[@]}"
