# shellcheck shell=bash
# Rust and Zig from conda-forge, for the targets that the Rust on the PATH lacks.
#
# They lie in $MCP_FERRY_TOOLCHAIN, by default ~/.cache/mcp-ferry/toolchain.

toolchain=${MCP_FERRY_TOOLCHAIN:-${XDG_CACHE_HOME:-$HOME/.cache}/mcp-ferry/toolchain}
rust_version=1.94

# The target of the released binary that runs here.
this_machine() {
    local processor
    processor=$(uname -m | sed s/arm64/aarch64/)
    [[ $(uname -s) == Darwin ]] && echo "$processor-apple-darwin" || echo "$processor-unknown-linux-musl"
}

has_standard_library() {
    compgen -G "$(rustc --print target-libdir --target "$1")/libstd-*" >/dev/null
}

# Puts the toolchain on the PATH, with whichever of the named packages it lacks. Rust's own get their version here.
use_toolchain() {
    local package installed missing=() verb=install
    for package in rust "$@"; do
        [[ $package == zig ]] && package=zig=0.15 || package=$package=$rust_version
        installed=("$toolchain/conda-meta/${package/=/-}".*)
        [[ -e ${installed[0]} ]] || missing+=("$package")
    done
    if [[ ${#missing[@]} -gt 0 ]]; then
        [[ -d $toolchain/conda-meta ]] || verb=create
        micromamba $verb --quiet --yes --prefix "$toolchain" --channel conda-forge "${missing[@]}" >&2
    fi
    export PATH=$toolchain/bin:$PATH
}
