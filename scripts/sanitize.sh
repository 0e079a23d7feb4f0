# The client's tests under sanitizers, each in a build of client/ alone. Sourced by ./dev.
# shellcheck shell=bash

# sanitize_client ROOT NAME SANITIZERS TEST...
sanitize_client() {
  local root=$1 folder=$1/build/client-$2 sanitizers=$3 test
  shift 3
  mkdir -p "$folder"
  locked "$folder/.lock" build_sanitized "$root" "$folder" "$sanitizers" "$@" >&2 || return
  for test in "$@"; do
    say "running $test with -fsanitize=$sanitizers"
    # The sanitizers cannot map their memory where addresses are randomized widely.
    setarch -R "$(find "$folder" -type f -name "$test")" --gtest_brief=1 || return
  done
}

build_sanitized() {
  cmake -S "$1/client" -B "$2" -G Ninja --toolchain "$1/cmake/Toolchain.cmake" --log-level=WARNING \
    -DCMAKE_BUILD_TYPE=None -DPARLEY_BUILD_TESTS=ON "-DPARLEY_CLIENT_SANITIZER=$3" &&
    ninja -C "$2" -j "$PARLEY_JOBS" "${@:4}"
}

# Prebuilt gRPC is not instrumented, so the thread sanitizer gets only the fake transport.
run_sanitizers() {
  local status=0
  sanitize_client "$1" address address client_threads_test client_codec_test client_grpc_test \
    client_compat_test || status=1
  sanitize_client "$1" thread thread client_threads_test || status=1
  return $status
}
