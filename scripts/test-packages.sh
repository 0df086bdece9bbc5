#!/usr/bin/env bash
# Installs each package of scripts/dist.sh, and this repository by its git URL, outside the checkout, and runs a
# session with each. It needs release builds, so CI leaves it out.
#
# usage: scripts/dist.sh && scripts/test-packages.sh [binary|wheel|npm|mcpb|crate|git]...
#
# PROFILE=dev makes the two builds from the source quick.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/lib/toolchain.sh
source scripts/lib/toolchain.sh

root=$PWD
package=$root/dist/mcp-ferry-$(cargo pkgid | sed 's/.*[#@]//')
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Each installs into the current folder. All but the bundle leave the command at bin/mcp-ferry.
install_binary() {
    mkdir bin
    tar -xzf "$package-$(this_machine).tar.gz" -C bin --strip-components 1
    for file in man/mcp-ferry.1 man/mcp-ferry-login.1 completions/_mcp-ferry config.schema.json; do
        [[ -s bin/$file ]] || {
            echo "The archive lacks $file." >&2
            exit 1
        }
    done
    if [[ $(uname -s) == Linux && $(readelf --program-headers bin/mcp-ferry) == *INTERP* ]]; then
        echo "The binary is not static." >&2
        exit 1
    fi
}

install_wheel() {
    python3 -m venv .
    bin/pip install --quiet --disable-pip-version-check --no-index --find-links "$root/dist" mcp-ferry
}

install_npm() {
    npm install --silent --global --offline --prefix . "$package.tgz"
}

install_mcpb() {
    local tools
    tools=$("$root/scripts/peers.sh" mcpb)
    "$tools/node_modules/.bin/mcpb" unpack "$package.mcpb" "my bundle"
    "$tools/node_modules/.bin/mcpb" validate "my bundle/manifest.json"
    # Claude Desktop drops the files' modes.
    find . -type f -exec chmod 600 {} +
}

install_crate() {
    tar -xzf "$package.crate"
    # In one target folder, cargo takes the archive's build and the checkout's for each other.
    forget_build
    cargo_install --path mcp-ferry-*
    forget_build
}

install_git() {
    cargo_install --git "file://$root" mcp-ferry
}

forget_build() {
    (cd "$root" && cargo clean --quiet --package mcp-ferry --profile "${PROFILE:-release}")
}

cargo_install() {
    cargo install --quiet --locked --root . --target-dir "${CARGO_TARGET_DIR:-$root/target}" \
        --profile "${PROFILE:-release}" "$@"
}

# npm's launcher needs Node. The entry that `install` writes through it must not.
try_npm() {
    local home=$scratch/home program
    scripts/run-session.sh PATH="$(dirname "$(command -v node)")" "$1"
    env -i HOME="$home" PATH="$PATH" "$1" install cursor work https://mcp.invalid/mcp >/dev/null
    program=$(node --print 'require(process.argv[1]).mcpServers.work.command' "$home/.cursor/mcp.json")
    scripts/run-session.sh "$program"
}

[[ $# -gt 0 ]] || set -- binary wheel npm mcpb crate git
for way; do
    mkdir "$scratch/$way"
    (
        cd "$scratch/$way"
        "install_$way"
    )
    # The second line of a PEM file is the start of the key itself.
    if grep --recursive --files-with-matches --fixed-strings "$(awk 'FNR == 2' certs/*.key)" "$scratch/$way"; then
        echo "The $way package holds a key from certs/." >&2
        exit 1
    fi
    if [[ $way != crate && $way != git ]] && ! grep -rq --include LICENSE-THIRD-PARTY rustls "$scratch/$way"; then
        echo "The $way package lacks the licences of the crates in its binary." >&2
        exit 1
    fi
    case $way in
    npm) try_npm "$scratch/npm/bin/mcp-ferry" ;;
    mcpb) node packaging/tests/bundle.cjs "$scratch/mcpb/my bundle" "$(scripts/peers.sh mcpb)" ;;
    *) scripts/run-session.sh "$scratch/$way/bin/mcp-ferry" ;;
    esac
done
