#!/usr/bin/env bash
# Packs build/ as a conda package, in the channel build/package. Run it through `./dev package`.
#
#   package.sh [PREFIX]   with a PREFIX, also makes a new environment there that has the package
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=scripts/setup.sh
source "$root/scripts/setup.sh"

channel=$root/build/package

# The environment's packages as rattler-build's variants. A record is NAME-VERSION-BUILD.json.
exact_builds() {
  printf '%s\n' "${PARLEY_ENV:?}"/conda-meta/*.json |
    sed -E 's|.*/(.*)-([^-]*)-([^-]*)\.json|\1: ["==\2 \3"]|'
}

# It grows with each commit, so that conda takes a later package for an update.
build_number() { git --git-dir "$root/.git" rev-list --count HEAD 2>/dev/null || echo 0; }

pack() {
  rm -rf "$channel"
  exact_builds >"$root/build/variants.yaml"
  PARLEY_BUILD=$root/build PARLEY_BUILD_NUMBER=$(build_number) RATTLER_CACHE_DIR=$cache/rattler \
    PARLEY_VERSION=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$root/build/CMakeCache.txt") \
    "$PARLEY_RATTLER_BUILD" build --recipe "$root/deploy/conda/recipe.yaml" --channel conda-forge \
    --variant-config "$root/build/variants.yaml" --output-dir "$channel" --no-include-recipe \
    --package-format conda:10
  # rattler-build leaves the package to its owner alone.
  chmod a+r "$channel"/linux-64/*.conda
}

create_environment() {
  find_conda
  "$conda" create --yes --prefix "$1" --override-channels --strict-channel-priority \
    --channel "$channel" --channel conda-forge parley
}

set_up_tool PARLEY_RATTLER_BUILD rattler-build rattler-build=0.63
# For patchelf.
PATH=$PATH:${PARLEY_RATTLER_BUILD%/*}
locked "$root/build/.lock" pack >&2 </dev/null
if (($# > 0)); then create_environment "$(realpath -m "$1")" >&2 </dev/null; fi
echo "$channel"/linux-64/parley-*.conda
