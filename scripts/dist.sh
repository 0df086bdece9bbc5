#!/usr/bin/env bash
# Builds the packages into dist/. It publishes nothing.
#
# usage: scripts/dist.sh [<target>|crate|npm|mcpb]...
#
#   <target>  the binary with its manual, man pages, completions and config schema in a .tar.gz, or for Windows a
#             .zip, and the PyPI wheel; a Linux binary is static
#   crate     the archive for cargo install
#   npm       the npm package, with the binary of every archive of this version in dist/
#   mcpb      the bundle for Claude Desktop, with those binaries too
#
# With no argument it builds all four, for this machine. PROFILE=dev makes a quick build, to try the packaging.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/lib/toolchain.sh
source scripts/lib/toolchain.sh

version=$(cargo pkgid | sed 's/.*[#@]//')
profile=${PROFILE:-release}
built=${CARGO_TARGET_DIR:-target}
dist=$PWD/dist
scratch=$(mktemp -d)
trap 'rm -rf "$scratch" LICENSE-THIRD-PARTY' EXIT
mkdir -p "$dist"
# maturin takes licence files from the project's root only.
python3 scripts/lib/notices.py >LICENSE-THIRD-PARTY

# Has the program write its man pages and completions. One for another machine cannot, so this machine's does.
add_manuals() {
    local folder=$1 program=("$2") shell
    "${program[@]}" --version >/dev/null 2>&1 || program=(cargo run --quiet --locked --bin mcp-ferry --)
    "${program[@]}" man --out "$folder/man"
    mkdir "$folder/completions"
    for shell in bash:mcp-ferry.bash zsh:_mcp-ferry fish:mcp-ferry.fish elvish:mcp-ferry.elv powershell:mcp-ferry.ps1; do
        "${program[@]}" completions "${shell%:*}" >"$folder/completions/${shell#*:}"
    done
}

binary_and_wheel() {
    local target=$1 folder=mcp-ferry-$version-$1 tags=()
    local output=$built/$target/${profile/#dev/debug}
    # A static binary runs with either C library, and pip takes only a wheel that names its own.
    [[ $target != *-musl ]] || tags=(--compatibility manylinux2014 musllinux_1_1)
    python3 -m venv "$scratch/venv"
    "$scratch/venv/bin/pip" install --quiet --disable-pip-version-check maturin==1.16.0
    scripts/with-target.sh "$target" "$scratch/venv/bin/maturin" build --locked --profile "$profile" \
        --target "$target" --out "$dist" ${tags[@]+"${tags[@]}"}

    mkdir "$scratch/$folder"
    cp -R README.md CHANGELOG.md LICENSE-* docs docs/config.schema.json "$scratch/$folder"
    add_manuals "$scratch/$folder" "$output/mcp-ferry"
    if [[ $target == *-windows-* ]]; then
        cp "$output/mcp-ferry.exe" "$scratch/$folder"
        python3 -m zipfile --create "$dist/$folder.zip" "$scratch/$folder"
    else
        cp "$output/mcp-ferry" "$scratch/$folder"
        # Without the variable, macOS adds a file named ._* for each one with extended attributes.
        COPYFILE_DISABLE=1 tar -czf "$dist/$folder.tar.gz" -C "$scratch" "$folder"
    fi
}

crate() {
    cargo package --quiet --locked --no-verify --allow-dirty
    cp "$built/package/mcp-ferry-$version.crate" "$dist"
}

# Fills a package's folder with the licences, and with each archive's binary as bin/<target>/.
add_binaries() {
    local package=$1 archive unpacked target
    mkdir "$package.archives"
    for archive in "$dist/mcp-ferry-$version"-*; do
        case $archive in
        *.tar.gz) tar -xzf "$archive" -C "$package.archives" ;;
        *.zip) python3 -m zipfile --extract "$archive" "$package.archives" ;;
        esac
    done
    for unpacked in "$package.archives"/*; do
        [[ -d $unpacked ]] || {
            echo "dist/ has no binary to pack; run scripts/dist.sh <target> first" >&2
            exit 1
        }
        target=${unpacked##*/"mcp-ferry-$version-"}
        mkdir -p "$package/bin/$target"
        install -m 755 "$unpacked"/mcp-ferry* "$package/bin/$target"
    done
    cp README.md LICENSE-* "$package"
}

npm_package() {
    cp -R packaging/npm "$scratch"
    add_binaries "$scratch/npm"
    (cd "$scratch/npm" && npm pkg set version="$version" && npm pack --silent --pack-destination "$dist")
}

# `mcpb pack` checks the manifest first.
bundle() {
    local tools
    tools=$(scripts/peers.sh mcpb)
    mkdir "$scratch/mcpb"
    cp packaging/mcpb/launch.sh "$scratch/mcpb"
    sed "s/0.0.0-set-by-dist/$version/" packaging/mcpb/manifest.json >"$scratch/mcpb/manifest.json"
    add_binaries "$scratch/mcpb"
    "$tools/node_modules/.bin/mcpb" pack "$scratch/mcpb" "$dist/mcp-ferry-$version.mcpb"
}

[[ $# -gt 0 ]] || set -- "$(this_machine)" crate npm mcpb
for what; do
    case $what in
    crate) crate ;;
    npm) npm_package ;;
    mcpb) bundle ;;
    *) binary_and_wheel "$what" ;;
    esac
done
ls -l "$dist"
