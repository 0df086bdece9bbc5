#!/usr/bin/env bash
# Measures mcp-ferry beside the other bridges, on Linux. See --help for the options.
#
#   scripts/bench.sh                                     everything
#   scripts/bench.sh --short                             the same with fewer rounds
#   scripts/bench.sh --quick --rows call --bridges ferry one figure, for tuning
#   scripts/bench.sh --with-hyper --with-stdio-proxy     also the Rust peers, two slow builds
#   scripts/bench.sh --publish                           puts the last run into docs/
set -euo pipefail
cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-target}

if [[ $* == --publish ]]; then
    page=$(sed '/^## Figures$/q' docs/performance.md)
    # The other tables are for tuning.
    figures=$(sed '/^### More medians$/,$d' "$target/bench/results.md")
    printf '%s\n\n%s\n' "$page" "$figures" >docs/performance.md
    cp "$target/bench/chart.svg" docs/performance.svg
    exit
fi

peers=$(scripts/peers.sh bench)
if [[ " $* " == *" --with-hyper "* || " $* " == *hyper-mcp-remote* ]]; then
    cargo install --quiet --locked --root "$peers" hyper-mcp-remote --version 0.5.0
fi
if [[ " $* " == *stdio-proxy* ]]; then
    cargo install --quiet --locked --root "$peers" mcp-stdio-proxy --version 0.2.10
fi

cargo build --quiet --locked --release --bin mcp-ferry --example bench --features bench
exec "$target/release/examples/bench" \
    --binary "$target/release/mcp-ferry" --peers "$peers" --out "$target/bench" "$@"
