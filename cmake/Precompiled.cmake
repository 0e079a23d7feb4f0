# The headers that nearly every file includes take half of its compile time, and more of its lint
# time. So they are compiled once for the product, and once for the tests.
set(PARLEY_COMMON_HEADERS
  <algorithm> <array> <atomic> <chrono> <cmath> <condition_variable> <deque> <filesystem> <fstream>
  <functional> <future> <map> <memory> <mutex> <optional> <random> <ranges> <set> <shared_mutex>
  <span> <stop_token> <string> <thread> <unordered_map> <variant> <vector>
  <absl/container/flat_hash_map.h> <absl/container/inlined_vector.h>
  <absl/functional/any_invocable.h> <absl/status/statusor.h> <absl/strings/str_cat.h>
  <absl/strings/str_format.h> <absl/strings/str_join.h> <absl/strings/str_split.h>)

# parley_precompiled(NAME HEADER...): a target whose headers others take with REUSE_FROM NAME.
function(parley_precompiled name)
  set(source "${PROJECT_BINARY_DIR}/${name}.cc")
  file(CONFIGURE OUTPUT "${source}" CONTENT "")
  add_library(${name} OBJECT "${source}")
  target_precompile_headers(${name} PRIVATE ${PARLEY_COMMON_HEADERS} ${ARGN})
endfunction()

# Libraries and programs must agree with the headers in this.
set(CMAKE_CXX_COMPILE_OPTIONS_PIE -fPIC)
# For ccache.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fpch-preprocess>)

parley_precompiled(parley_headers)
