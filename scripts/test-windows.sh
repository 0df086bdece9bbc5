#!/usr/bin/env bash
# Builds mcp-ferry.exe and its tests, and runs them under Wine. It needs Debian on x86-64, and CI leaves it out.
#
# usage: scripts/test-windows.sh [filter]...
#
# Wine is not Windows: above all, it enforces no sandbox. tests/binary/platforms/skipped-under-wine.txt lists the tests that
# cannot pass under it, each with the reason. Wine runs only in a network namespace that has loopback alone.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/lib/packages.sh
source scripts/lib/packages.sh

target=x86_64-pc-windows-gnu
# The standard library is built from source, which would make cargo rebuild everything in the usual folder.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}/windows
cache=${XDG_CACHE_HOME:-$HOME/.cache}/mcp-ferry/windows

need_packages wine wine64 gcc-mingw-w64-x86-64-win32 iproute2
peers=$(scripts/peers.sh tests)
[[ -f $cache/node/node.exe ]] ||
    micromamba create --quiet --yes --prefix "$cache/node" --platform win-64 --channel conda-forge nodejs=22 >&2

# A build with no test in it would get another standard library, and so every crate would be compiled twice.
scripts/with-target.sh $target cargo build --locked --example recorder --test binary
mapfile -t programs < <(scripts/with-target.sh $target cargo test --locked --no-run --lib --test binary \
    --message-format=json-render-diagnostics | sed -n 's/.*"test":true},"features.*"executable":"\([^"]*\)".*/\1/p')
[[ ${#programs[@]} -eq 2 ]]

home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
x86_64-w64-mingw32-gcc -shared -o "$home/bcryptprimitives.dll" tests/binary/platforms/bcryptprimitives.c -ladvapi32

isolate=(unshare --user --map-root-user --net --mount --pid --fork --kill-child --mount-proc)
# Wine needs a page at a fixed address. A heap at a random one covers it in one of some 8,000 starts, which then fails.
isolate+=(setarch --addr-no-randomize)
"${isolate[@]}" env -i PATH=/usr/sbin:/usr/bin HOME="$home" LANG=C.UTF-8 CI="${CI:-}" \
    MCP_FERRY_NODE="Z:$cache/node/node.exe" MCP_FERRY_PEERS="Z:${peers%/*}" \
    scripts/lib/in-wine.sh "${programs[@]}" -- "$@"
