#!/usr/bin/env bash
# Runs a command in an environment where cargo can build for a target.
#
# usage: scripts/with-target.sh <target> <command>...
#
# It uses the Rust on the PATH if that has the target (rustup target add <target>) and the system has a C compiler for
# it. Otherwise micromamba installs Rust and Zig: see scripts/lib/toolchain.sh.
set -euo pipefail
scripts=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=scripts/lib/toolchain.sh
source "$scripts/lib/toolchain.sh"

[[ $# -ge 2 ]] || {
    echo "usage: scripts/with-target.sh <target> <command>..." >&2
    exit 2
}
target=$1
shift
export CARGO_BUILD_TARGET=$target

can_compile_c() {
    case $target in
    *-linux-musl) [[ $target == "$(uname -m)"-* ]] && command -v musl-gcc >/dev/null && export TARGET_CC=musl-gcc ;;
    *-apple-darwin) [[ $(uname -s) == Darwin ]] ;;
    *-windows-gnu) [[ $OSTYPE != linux* ]] || command -v x86_64-w64-mingw32-gcc >/dev/null ;;
    *) false ;;
    esac
}

# Sets one of cargo's options for this target alone, such as LINKER.
configure() {
    export "CARGO_TARGET_$(tr 'a-z-' 'A-Z_' <<<"$target")_$1=$2"
}

# Compiles C and links with Zig, which has its own name for the target.
use_zig() {
    local compiler=$toolchain/bin/zig-cc-$1
    # Zig reads neither the cc crate's name for the target, nor the workaround for a Cortex-A53 that rustc asks for.
    [[ -x $compiler ]] || install -m 755 /dev/stdin "$compiler" <<EOS
#!/bin/sh
for word; do shift; case \$word in --target=* | *-fix-cortex-*) ;; *) set -- "\$@" "\$word" ;; esac; done
exec "$toolchain/bin/zig" cc -target $1 "\$@"
EOS
    export TARGET_CC=$compiler TARGET_AR="$toolchain/bin/zig ar"
    configure LINKER "$compiler"
}

# conda-forge has no standard library for some targets, so cargo builds it from its source.
build_standard_library() {
    export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std,panic_abort
}

# Every MinGW program is linked with these two, and cargo does not build them with the standard library.
build_startup_objects() {
    local objects name
    objects=$(rustc --print target-libdir --target "$target")
    mkdir -p "$objects"
    for name in rsbegin rsend; do
        [[ -f $objects/$name.o ]] || rustc --target "$target" --emit=obj -o "$objects/$name.o" \
            "$toolchain/lib/rustlib/src/rust/library/rtstartup/$name.rs"
    done
}

if has_standard_library "$target" && can_compile_c; then
    # GCC would have libdbus call libgcc's atomics, and Rust does not link a musl binary with libgcc.
    [[ $target != aarch64-*-musl ]] || export TARGET_CFLAGS=-mno-outline-atomics
    exec "$@"
fi
command -v micromamba >/dev/null || [[ -x $toolchain/bin/zig ]] || {
    echo "building for $target needs either its rustup target and a C compiler for it, or micromamba" >&2
    exit 1
}

case $target in
*-unknown-linux-musl)
    use_toolchain rust-src zig
    use_zig "${target%%-*}-linux-musl"
    build_standard_library
    configure RUSTFLAGS "-C link-self-contained=no"
    ;;
*-apple-darwin)
    use_toolchain "rust-std-$target" zig
    use_zig "${target%%-*}-macos"
    configure RUSTFLAGS "-L framework=$scripts/macos-stubs -L native=$scripts/macos-stubs"
    ;;
aarch64-unknown-linux-gnu)
    # It is only for the tests on an emulated machine, which has no shared libraries.
    use_toolchain "rust-std-$target"
    configure LINKER aarch64-linux-gnu-gcc
    configure RUSTFLAGS "-C target-feature=+crt-static"
    ;;
*-windows-gnu)
    can_compile_c || {
        echo "building for Windows needs x86_64-w64-mingw32-gcc (Debian: gcc-mingw-w64-x86-64-win32)" >&2
        exit 1
    }
    use_toolchain rust-src
    build_standard_library
    build_startup_objects
    ;;
*)
    echo "run: rustup target add $target, and install a C compiler for it" >&2
    exit 1
    ;;
esac
exec "$@"
