#!/bin/sh
# Installs the `colossus` command on Linux or macOS, from a signed release.
#
# All that can fail is done before an installed program is replaced.
set -eu

usage() {
    cat <<'END'
Usage: install.sh --from FOLDER_OR_URL --public-key KEY [--prefix FOLDER] [--version VERSION] [--dry-run]

  --from        The release, which has SHA256SUMS, SHA256SUMS.minisig and the archives
  --public-key  The minisign key that signs it, or that key's file
  --prefix      The program goes in its bin. The default is ~/.local
  --version     The default is the newest that is no pre-release
  --dry-run     Check the release and the home, and change nothing
END
}

fail() { # cause, remedy
    printf 'error: %s; %s\n' "$1" "$2" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null 2>&1
}

is_key() {
    [ ${#1} = 56 ] && printf '%s\n' "$1" | grep -Eqx 'RW[A-Za-z0-9+/]{54}'
}

read_options() {
    from='' key='' version='' dry_run='' prefix=${HOME:+$HOME/.local}
    while [ $# -gt 0 ]; do
        case $1 in
        --dry-run) dry_run=yes && shift && continue ;;
        -h | --help) usage && exit 0 ;;
        --*=*) option=${1%%=*} value=${1#*=} && shift ;;
        *) option=$1 value=${2-} && shift $(($# > 1 ? 2 : 1)) ;;
        esac
        case $option in
        --from) from=$value ;;
        --public-key) key=$value ;;
        --prefix) prefix=$value ;;
        --version) version=${value#v} ;;
        *) fail "there is no option $option" "see --help" ;;
        esac
        [ -n "$value" ] || fail "$option needs a value" "see --help"
    done
    if [ -z "$from" ] || [ -z "$key" ] || [ -z "$prefix" ]; then
        echo "install.sh needs --from and --public-key, and without HOME also --prefix" >&2
        usage >&2
        exit 2
    fi

    case $prefix in /*) ;; *) prefix=$PWD/$prefix ;; esac
    case $from in http://* | https://* | /*) ;; *) from=$PWD/$from ;; esac
    case $from in *[[:cntrl:]]*) fail "--from has a control character" "rename the folder" ;; esac
    from=${from%/}
    # A file that is named like a key must not take that key's place.
    if ! is_key "$key" && [ -f "$key" ]; then
        key=$(awk '{ sub(/\r$/, "") } NF { last = $NF } END { print last }' <"$key")
    fi
    is_key "$key" ||
        fail "--public-key is neither a minisign public key nor its file" "give the key that starts with RW"
}

find_target() {
    case $(uname -m) in
    x86_64 | amd64) processor=x86_64 ;;
    aarch64 | arm64) processor=aarch64 ;;
    *) fail "there is no release for the processor $(uname -m)" "build Colossus with Cargo" ;;
    esac
    case $(uname -s) in
    Linux) target=$processor-unknown-linux-musl ;;
    Darwin) target=$processor-apple-darwin ;;
    *) fail "this installer is for Linux and macOS" "on Windows, run install.ps1" ;;
    esac
}

# Copies one of the release's files, so that it cannot change between its check and its use.
fetch() { # its name
    case $from in
    http://* | https://*)
        has curl || fail "curl is missing" "install it, or download the release and name its folder"
        curl --fail --silent --show-error --location --connect-timeout 60 --speed-time 60 --speed-limit 1 \
            --max-filesize 1073741824 --output "$work/$1" --url "$from/$1"
        ;;
    *) cp "$from/$1" "$work/$1" ;;
    esac || fail "cannot copy $1 from $from to $work" "check --from and the room on that disk, and try again"
}

# Checks a minisign signature with OpenSSL 3. A key is 2 bytes of kind, 8 of id and 32 for Ed25519.
# A signature has the same kind and id, and then 64 bytes that sign the file's BLAKE2b-512.
verify_with_openssl() {
    {
        printf '\060\052\060\005\006\003\053\145\160\003\041\000' # how an Ed25519 key starts in DER
        printf '%s\n' "$key" | openssl base64 -d -A | tail -c 32
    } >"$work/key.der"
    sed -n 2p "$work/SHA256SUMS.minisig" | tr -d '\r' | openssl base64 -d -A | tail -c 64 >"$work/signature"
    openssl dgst -blake2b512 -binary -out "$work/digest" "$work/SHA256SUMS" &&
        openssl pkeyutl -verify -pubin -keyform DER -inkey "$work/key.der" -rawin \
            -in "$work/digest" -sigfile "$work/signature"
}

verify_list() {
    if has minisign; then
        minisign -V -H -P "$key" -m "$work/SHA256SUMS" -x "$work/SHA256SUMS.minisig" >/dev/null 2>&1
    elif openssl version 2>/dev/null | grep -Eq '^OpenSSL ([3-9]|[1-9][0-9])'; then
        verify_with_openssl >/dev/null 2>&1
    else
        fail "nothing here can check a signature" "install minisign, or OpenSSL 3"
    fi ||
        fail "the signature of SHA256SUMS is not by this public key, or the list was changed" \
            "check the key, and where the release came from"
}

choose_archive() {
    # Each of this target's archives, as its version and its sum.
    listed=$(tr -d '\r' <"$work/SHA256SUMS" |
        sed -n "s/^\([0-9a-f]\{64\}\) [ *]colossus-\([0-9][0-9A-Za-z.+-]*\)-$target\.tar\.gz\$/\2 \1/p")
    if [ -n "$version" ]; then
        chosen=$(printf '%s\n' "$listed" | awk -v wanted="$version" '$1 "" == wanted "" { print; exit }')
    else
        chosen=$(printf '%s\n' "$listed" | grep -v -e - | sort -t . -k 1,1n -k 2,2n -k 3,3n | tail -n 1)
    fi
    [ -n "$chosen" ] ||
        fail "the release has no ${version:+version }${version:-archive} for $target" "look in its SHA256SUMS"
    version=${chosen% *}
    signed_sum=${chosen#* }
    archive=colossus-$version-$target.tar.gz
}

check_archive() {
    if has sha256sum; then
        sum=$(sha256sum <"$work/$archive")
    else
        sum=$(shasum -a 256 <"$work/$archive")
    fi
    [ "${sum%% *}" = "$signed_sum" ] ||
        fail "$archive does not match its signed checksum: it was changed, or cut short" "download the release again"
}

unsafe_home() { # the folder, its fault, the remedy
    fail "the Colossus home is unsafe: $1 $2" "$3, or set COLOSSUS_HOME to a private folder"
}

matches() { # a path, and tests for `find`
    path=$1 && shift
    [ -n "$(find "$path" -prune \( "$@" \))" ]
}

# Applies the program's own rules to the home and each folder above it. It repairs nothing.
check_home() {
    home=${COLOSSUS_HOME-${HOME:+$HOME/.colossus}}
    case $home/ in
    / | [!/]* | */../*) fail "the Colossus home \"$home\" is not an absolute path without .." "set COLOSSUS_HOME to one" ;;
    esac
    # With a last slash or dot, the tests would follow a link.
    home=$(printf '%s\n' "$home" | sed -E 's#(/+\.?)+$##')
    folder=${home:=/}
    while :; do
        if [ -L "$folder" ]; then
            unsafe_home "$folder" "is a symbolic link" "use a real folder"
        elif [ ! -e "$folder" ]; then
            :
        elif [ ! -d "$folder" ]; then
            unsafe_home "$folder" "is not a folder" "use a real folder"
        elif ! matches "$folder" -user "$user" && { [ "$folder" = "$home" ] || ! matches "$folder" -user 0; }; then
            unsafe_home "$folder" "belongs to another user" "change its owner"
        elif [ "$folder" = "$home" ] &&
            matches "$folder" -perm -040 -o -perm -020 -o -perm -010 -o -perm -004 -o -perm -002 -o -perm -001; then
            unsafe_home "$folder" "is open to other users" "run chmod 700 on it"
        elif matches "$folder" ! -perm -1000 \( -perm -020 -o -perm -002 \); then
            unsafe_home "$folder" "is writable by other users" "run chmod go-w on it"
        fi
        [ "$folder" != / ] || break
        folder=$(dirname "$folder")
    done
}

unwritable() {
    fail "cannot write in $1" "make room on that disk, or choose a --prefix that this user can write"
}

check_prefix() {
    [ ! -d "$program" ] || fail "$program is a folder" "move it away"
    for folder in "$prefix/bin" "$receipt_folder"; do
        while [ ! -e "$folder" ]; do folder=$(dirname "$folder"); done
        if [ ! -d "$folder" ] || [ ! -w "$folder" ]; then unwritable "$folder"; fi
    done
}

# Writes the program and its receipt beside their places, under temporary names.
stage() {
    tar -xzf "$work/$archive" -C "$work/unpacked" ||
        fail "cannot unpack $archive in $work" "make room on that disk"
    [ -f "$work/unpacked/colossus" ] || fail "$archive holds no colossus" "tell the release's publisher"
    (umask 022 && mkdir -p "$prefix/bin" "$receipt_folder") || unwritable "$prefix"
    { staged_program=$(mktemp "$prefix/bin/.colossus-XXXXXX") &&
        cat "$work/unpacked/colossus" >"$staged_program" &&
        chmod 755 "$staged_program"; } || unwritable "$prefix/bin"
    "$staged_program" --version >/dev/null </dev/null ||
        fail "the release's program does not run on this machine" "tell the release's publisher"

    source=$(printf '%s\n' "$from" | sed 's/[\\"]/\\&/g')
    { staged_receipt=$(mktemp "$receipt_folder/.receipt-XXXXXX") &&
        printf '{"version": "%s", "target": "%s", "source": "%s", "public_key": "%s"}\n' \
            "$version" "$target" "$source" "$key" >"$staged_receipt" &&
        chmod 644 "$staged_receipt"; } || unwritable "$receipt_folder"
    # Otherwise a power cut could leave the new name on an empty file.
    sync "$staged_program" "$staged_receipt" 2>/dev/null || sync
}

clean_up() {
    rm -rf "$work" ${staged_program:+"$staged_program"} ${staged_receipt:+"$staged_receipt"}
}

main() {
    read_options "$@"
    find_target
    program=$prefix/bin/colossus
    receipt_folder=$prefix/share/colossus
    user=$(id -u)
    # Root installs for users who are not known yet. Each gets a home at their first start.
    home=''
    [ "$user" = 0 ] || check_home
    check_prefix

    staged_program='' staged_receipt=''
    work=$(mktemp -d)
    trap clean_up EXIT
    trap 'exit 1' HUP INT TERM
    mkdir "$work/unpacked"
    fetch SHA256SUMS
    fetch SHA256SUMS.minisig
    verify_list
    choose_archive
    fetch "$archive"
    check_archive
    if [ -n "$dry_run" ]; then
        printf 'The release is signed. This would install colossus %s as %s\n' "$version" "$program"
        return
    fi

    stage
    if [ -n "$home" ]; then
        (umask 077 && mkdir -p "$home") || fail "cannot create $home" "set COLOSSUS_HOME to a private folder"
    fi
    mv -f "$staged_program" "$program"
    mv -f "$staged_receipt" "$receipt_folder/receipt.json"
    printf 'Installed colossus %s as %s\n' "$version" "$program"
    case :$PATH: in
    *":$prefix/bin:"*) ;;
    *) printf 'Add %s to your PATH.\n' "$prefix/bin" ;;
    esac
}

# It is the last line, so that a script which was cut short does nothing.
main "$@"
