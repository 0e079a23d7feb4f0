#!/usr/bin/env bash
# fuzz.sh FOLDER [SECONDS] [TARGET...]: runs the fuzz targets, PARLEY_JOBS at a time, and keeps their
# corpora, logs and findings in FOLDER. Run it through `./dev test fuzz`.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
seeds=$root/tests/fuzz/seeds
folder=$1
shift
seconds=60
if [[ ${1:-} =~ ^[1-9][0-9]*$ ]]; then
  seconds=$1
  shift
fi
all=("$seeds"/*)
all=("${all[@]##*/}")
(($# > 0)) || set -- "${all[@]}"
for target in "$@"; do
  [[ " ${all[*]} " != *" $target "* ]] || continue
  echo "dev: there is no fuzz target $target; there are ${all[*]}" >&2
  exit 2
done

fuzz() {
  local log=$folder/$1.log
  mkdir -p "$folder/corpus/$1" "$folder/found"
  # The inputs can be longer than the limits on a request's head and on an event's line.
  if "$root/build/address/bin/fuzzer" "--target=$1" "-max_total_time=$seconds" -max_len=70000 \
    -timeout=60 -print_funcs=0 "-artifact_prefix=$folder/found/$1-" \
    "$folder/corpus/$1" "$seeds/$1" >"$log" 2>&1; then
    echo "$1: $(tail -n 1 "$log")"
  else
    grep -v '^#[0-9]' "$log" | tail -n 80
    echo "$1: FAILED; the whole log is $log"
    return 1
  fi
}

export -f fuzz
export root seeds folder seconds
# shellcheck disable=SC2016 # the inner shell expands it
printf '%s\n' "$@" | xargs -P "$PARLEY_JOBS" -n 1 bash -c 'fuzz "$0"' || exit 1
