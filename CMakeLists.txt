cmake_minimum_required(VERSION 3.25)
project(Parley VERSION 0.1.0 LANGUAGES CXX)

option(PARLEY_BUILD_TESTS "Build the tests, examples and benchmarks" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

# Abseil's ABI depends on NDEBUG, so it is defined in every build type.
add_compile_definitions(NDEBUG)
add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers
                    -fno-semantic-interposition)

include(cmake/Sanitizer.cmake)
include(cmake/Precompiled.cmake)
include(cmake/Layers.cmake)
include(cmake/Highway.cmake)
include(cmake/Kaldi.cmake)
# Some packages leave this true in the cache, and a second configuration would then add -pthread to
# every file and rebuild it.
set(THREADS_HAVE_PTHREAD_ARG FALSE)
find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)

enable_testing()
add_subdirectory(proto)
add_subdirectory(client)
add_subdirectory(src/base)
add_subdirectory(src/nn)
add_subdirectory(src/media)
add_subdirectory(src/subtitles)
add_subdirectory(src/text)
add_subdirectory(src/hub)
add_subdirectory(src/transformer)
add_subdirectory(src/speech)
add_subdirectory(src/llm)
add_subdirectory(src/serving)
add_subdirectory(src/frontend)
add_subdirectory(src/cli)
add_subdirectory(triton_backend)
include(cmake/Install.cmake)

if(PARLEY_BUILD_TESTS)
  add_subdirectory(bench)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
