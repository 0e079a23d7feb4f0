#!/usr/bin/env bash
# Runs Cargo on src/text/bridge with the tools of $PARLEY_ENV.
#
#   cargo.sh build LIBRARY   builds the static library and copies it to that path
#   cargo.sh clippy
#   cargo.sh metadata        lists the crates as JSON
#
# All checkouts share one folder of Cargo's output. Cargo judges sources by their times, which say
# nothing across checkouts, so it works on a copy that is renewed when the contents differ.
set -euo pipefail

root=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/..
# shellcheck source=scripts/setup.sh
source "$root/scripts/setup.sh"

tools=${PARLEY_ENV:?}/bin
prefix=$tools/x86_64-conda-linux-gnu
export PATH=$tools:$PATH RUSTC=$tools/rustc CC=$prefix-gcc AR=$prefix-ar
export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=$prefix-gcc
export CARGO_TARGET_DIR=$cache/cargo/target CARGO_BUILD_JOBS=${PARLEY_JOBS:-default}
export CARGO_HOME=${CARGO_HOME:-$cache/cargo/home}
unset CARGO_BUILD_TARGET RUSTFLAGS CFLAGS

run() {
  local copy=$cache/cargo/bridge
  if [[ $(contents "$root/src/text/bridge") != "$(contents "$copy" 2>/dev/null)" ]]; then
    rm -rf "$copy"
    cp -r "$root/src/text/bridge" "$copy"
  fi
  case $1 in
    build)
      (cd "$copy" && cargo build --release --locked)
      cp "$CARGO_TARGET_DIR/release/libparley_text_bridge.a" "$2.part"
      mv "$2.part" "$2"
      ;;
    clippy) (cd "$copy" && cargo clippy --release --locked --quiet -- --deny warnings) ;;
    metadata)
      (cd "$copy" && cargo metadata --locked --format-version 1 --filter-platform x86_64-unknown-linux-gnu)
      ;;
    *) die "cargo.sh takes build, clippy or metadata, not $1" ;;
  esac
}

contents() { (cd "$1" && sha256sum Cargo.toml Cargo.lock src/*.rs); }

mkdir -p "$cache/cargo"
locked "$cache/cargo/lock" run "$@"
