#!/usr/bin/env bash
# Builds each earlier release from git history, and checks that what worked with it works today: its
# logins, config file, stored lists, installed entries, audit lines, flags and JSON output. On Linux
# that includes an encrypted login, which needs GNOME Keyring.
# Approved tools, the history and the record of migrations are checked on samples that 18df336 wrote.
#
# usage: scripts/test-upgrade.sh [commit]...
#
# tests/binary/upgrade/released-commits names the releases. Their binaries are kept in the target folder.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck disable=SC2046 # Each line is one word.
[[ $# -gt 0 ]] || set -- $(<tests/binary/upgrade/released-commits)
target=$(cargo metadata --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

build_release() {
    local commit=$1 source=$scratch/$1 released=$target/released/$1/mcp-ferry
    if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
        echo "The released commit $commit is not in this clone; run git fetch --unshallow" >&2
        exit 1
    fi
    mkdir "$source"
    git archive "$commit" | tar -x -C "$source"

    # The target folder is shared, so that the dependencies are built only once. Cargo would take
    # the two builds of our own package for each other, so each is removed before the other.
    cargo clean --quiet --package mcp-ferry
    cargo build --locked --bin mcp-ferry --manifest-path "$source/Cargo.toml" --target-dir "$target"
    mkdir -p "$(dirname "$released")"
    mv "$target/debug/mcp-ferry" "$released"
    cargo clean --quiet --package mcp-ferry
}

# All are built first, so that today's code is built only once.
for commit; do
    [[ -x $target/released/$commit/mcp-ferry ]] || build_release "$commit"
done
for commit; do
    echo "Upgrading from $commit"
    MCP_FERRY_RELEASED=$target/released/$commit/mcp-ferry \
        cargo test --locked --test binary -- --include-ignored upgrade::
done
