#!/usr/bin/env bash
# Rewrites hot-functions.txt, by running some of the benchmark under callgrind. See build.rs.
# Run it before a release, or when the benchmark shows that a session's memory has grown.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/lib/packages.sh
source scripts/lib/packages.sh
need_packages valgrind

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
cargo build --quiet --locked --release --example bench --features bench
cargo rustc --quiet --locked --release --bin mcp-ferry --features bench -- -C strip=none
binary=$target/release/mcp-ferry

# callgrind saves its record when a process exits, but ours are killed. So it also saves before each
# wait, and before a fork, so that a worker's record holds only what the worker ran.
cat >"$scratch/traced" <<END
#!/bin/sh
exec "$(command -v valgrind)" --tool=callgrind --demangle=no --compress-strings=no --combine-dumps=yes \\
    --dump-before=poll --dump-before=recvmsg --dump-before=fork \\
    --callgrind-out-file="$scratch/calls.\$\$.%p" "$binary" "\$@"
END
chmod +x "$scratch/traced"
"$target/release/examples/bench" --binary "$scratch/traced" --peers . --out "$scratch/report" \
    --quick --bridges ferry --rows session,far-burst,result-6,event-6,progress >/dev/null

workers=() supervisors=()
for file in "$scratch"/calls.*; do
    IFS=. read -r _ supervisor process <<<"${file##*/}"
    if [[ $process == "$supervisor" ]]; then supervisors+=("$file"); else workers+=("$file"); fi
done

export LC_ALL=C
nm --defined-only --format=just-symbols "$binary" | sort -u >"$scratch/ours"

# Prints the functions of ours that ran. A * replaces each hash and number, because they change from
# build to build.
functions_in() {
    sed -n "s/^fn=\([^']*\).*/\1/p" "$@" | sort -u | comm -12 - "$scratch/ours" |
        sed -E 's/17h[0-9a-f]{16}E.*/17h*/; s/Cs[0-9a-zA-Z]+_/Cs*_/g; /^_R/s/(\.[0-9]+)?$/*/' | sort -u
}

functions_in "${workers[@]}" >"$scratch/worker"
{
    echo "# Written by scripts/list-hot-functions.sh, and read by build.rs."
    echo "# What a worker runs:"
    cat "$scratch/worker"
    echo "# What it may run for other kinds of certificate:"
    printf '%s\n' '_ZN4ring*' '_ZN6webpki*'
    echo "# What only the supervisor runs:"
    functions_in "${supervisors[@]}" | comm -23 - "$scratch/worker"
    echo "# What it runs in a longer session, when a B-tree has more than one node:"
    printf '%s\n' '_ZN5alloc11collections5btree'{3fix,4node,8navigate}'*'
    echo "# Where the compiler merges equal functions, any one of their names may be the one that stays:"
    printf '%s\n' {_ZN4core3ptr,_ZN4core3str,_ZN4core5slice29,_ZN5alloc3str,_ZN9hashbrown}'*'
    printf '%s\n' '_R*4core*str*' '_R*4core5slice5index*'
} >hot-functions.txt
