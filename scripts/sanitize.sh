# The tests under sanitizers, each in a folder of build/. Sourced by ./dev.
# shellcheck shell=bash

: "${root:?}"

set_up_sanitizers() {
  local common="exitcode=86:external_symbolizer_path=$PARLEY_ENV/x86_64-conda-linux-gnu/bin/addr2line"
  # The libraries are not instrumented, so they do not keep up the marks that their headers set.
  export ASAN_OPTIONS=$common:allow_user_poisoning=0:detect_container_overflow=0:${ASAN_OPTIONS:-}
  export LSAN_OPTIONS=suppressions=$root/tests/support/library_leaks.txt:print_suppressions=0:${LSAN_OPTIONS:-}
  export UBSAN_OPTIONS=$common:print_stacktrace=1:${UBSAN_OPTIONS:-}
  export TSAN_OPTIONS=$common:halt_on_error=1:suppressions=$root/tests/support/library_races.txt:${TSAN_OPTIONS:-}
}

# The sanitizers cannot map their memory where addresses are randomized widely.
sanitized() { setarch -R "$@"; }

sanitize_cpp() {
  build_preset address all || return
  sanitized ctest --test-dir build/address --output-on-failure --no-tests=error --timeout 3600 \
    -j "$PARLEY_JOBS" "$@"
}

# A test may expect its program to fail, or kill it, so the reports go into files that must not exist.
sanitize_python() {
  local reports=$root/build/address/reports status=0
  build_preset address all || return
  rm -rf "$reports"
  mkdir "$reports"
  ASAN_OPTIONS+=:log_path=$reports/address UBSAN_OPTIONS+=:log_path=$reports/undefined \
    PARLEY_BIN=$root/build/address/bin/parley sanitized python -m pytest -o testpaths=tests/e2e \
      --ignore tests/e2e/python \
    -m "not unsanitized" "$@" || status=1
  [[ -n $(ls "$reports") ]] || return $status
  tail -n +1 "$reports"/*
  return 1
}

build_client_alone() {
  cmake -S client -B "$1" -G Ninja --toolchain "$root/cmake/Toolchain.cmake" --log-level=WARNING \
    -DCMAKE_BUILD_TYPE=None -DPARLEY_BUILD_TESTS=ON -DPARLEY_CLIENT_SANITIZER=thread &&
    ninja -C "$1" -j "$PARLEY_JOBS" client_threads_test
}

# Prebuilt gRPC is not instrumented, so the thread sanitizer gets only the fake transport.
sanitize_client() {
  local folder=build/client-thread
  mkdir -p $folder
  locked $folder/.lock build_client_alone $folder >&2 || return
  sanitized $folder/tests/client_threads_test --gtest_brief=1 "$@"
}

sanitize_threads() {
  local -A filters=([base]='*' [serving]='*' [gpu]='*' [llm_runtime]='Scheduling.*'
    [synthesis]='Synthesizer.AnswersEveryRead*:Synthesizer.GivesTheSame*'
    [session]='Threads.*:Calls.*' [speech]='Threads.*:Scheduling.*:*Invariance*/Int8')
  local names=("${!filters[@]}") name status=0
  build_preset thread "${names[@]/%/_test}" || return
  for name in "${names[@]}"; do
    say "running ${name}_test with the thread sanitizer"
    sanitized "build/thread/bin/${name}_test" --gtest_brief=1 "--gtest_filter=${filters[$name]}" "$@" ||
      status=1
  done
  return $status
}

# run_sanitizers [cpp|python|threads|client ARGS]
run_sanitizers() {
  local parts=(cpp python threads client) part status=0
  if (($# > 0)); then
    [[ " ${parts[*]} " == *" $1 "* ]] ||
      wrong_use "./dev test sanitize takes cpp, python, threads or client, not $1"
    parts=("$1")
  fi
  prepare_tests
  if [[ ${parts[*]} == *python* ]]; then
    set_up_chromium
    set_up_debian_package haproxy haproxy
  fi
  set_up_sanitizers
  cd "$root" || return
  for part in "${parts[@]}"; do "sanitize_$part" "${@:2}" || status=1; done
  return $status
}
