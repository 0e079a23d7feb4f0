# What Parley's own top-level CMakeLists.txt provides otherwise.
option(PARLEY_BUILD_TESTS "Build the tests and the example; they need GoogleTest" OFF)
set(PARLEY_CLIENT_SANITIZER "" CACHE STRING "Build with -fsanitize=THIS")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
if(NOT CMAKE_CXX_STANDARD)
  set(CMAKE_CXX_STANDARD 17)
endif()
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Abseil's ABI depends on NDEBUG, and packages of it are built with it.
add_compile_definitions(NDEBUG)

if(PARLEY_CLIENT_SANITIZER)
  add_compile_options(-fsanitize=${PARLEY_CLIENT_SANITIZER} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${PARLEY_CLIENT_SANITIZER})
endif()
if(PARLEY_BUILD_TESTS)
  enable_testing()
endif()

add_subdirectory(../proto proto)
