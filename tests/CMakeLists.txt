find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

parley_precompiled(parley_test_headers <gmock/gmock.h> <gtest/gtest.h>)
target_compile_options(parley_test_headers PRIVATE -O0)
target_link_libraries(parley_test_headers PRIVATE GTest::gmock)

# Runs the program's tests that match the filter in one process, as one CTest test. CTest could not
# report a skip among them, so a skip fails.
function(parley_test_group group program filter)
  add_test(NAME ${group} COMMAND ${program} "--gtest_filter=${filter}"
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(${group} PROPERTIES FAIL_REGULAR_EXPRESSION "\\[  SKIPPED \\]")
endfunction()

# parley_test(NAME SOURCES ... LINK ... [SEPARATE FILTER]): one test program. Each of its tests is a
# CTest test, NAME.Suite.Test, so that CTest reports each skip.
#
# SEPARATE is for a program whose tests share models that are slow to load. Only the tests that match
# its filter, which must cover all that may skip, run alone. The others run together, as NAME.
function(parley_test name)
  cmake_parse_arguments(ARG "" "SEPARATE" "SOURCES;LINK" ${ARGN})
  add_executable(${name}_test ${ARG_SOURCES})
  target_compile_options(${name}_test PRIVATE -O0)
  target_precompile_headers(${name}_test REUSE_FROM parley_test_headers)
  target_include_directories(${name}_test PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  target_link_libraries(${name}_test PRIVATE ${ARG_LINK} GTest::gmock GTest::gtest_main)
  if(ARG_SEPARATE)
    parley_test_group(${name} ${name}_test "-${ARG_SEPARATE}")
  else()
    set(ARG_SEPARATE "*")
  endif()
  # Listed when CTest starts, since a program with a sanitizer needs CTest's environment to run.
  gtest_discover_tests(${name}_test TEST_PREFIX ${name}. TEST_FILTER "${ARG_SEPARATE}"
    NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
endfunction()

# parley_avx2_test(NAME FILTER): runs those tests of NAME again, as on a processor without AVX-512.
function(parley_avx2_test name filter)
  target_sources(${name}_test PRIVATE "${PROJECT_SOURCE_DIR}/tests/support/avx2_limit.cc")
  target_link_libraries(${name}_test PRIVATE parley_highway)
  parley_test_group(${name}_avx2 ${name}_test "${filter}")
  set_tests_properties(${name}_avx2 PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)
endfunction()

add_subdirectory(base)
add_subdirectory(json)
add_subdirectory(media)
add_subdirectory(text)
add_subdirectory(hub)
add_subdirectory(chat)
add_subdirectory(recordings)
add_subdirectory(cli)
add_subdirectory(serving)
add_subdirectory(nn)
add_subdirectory(onnx)
add_subdirectory(embedding)
add_subdirectory(gpu)
add_subdirectory(speech)
add_subdirectory(conformer)
add_subdirectory(session)
add_subdirectory(synthesis)
add_subdirectory(voice)
add_subdirectory(triton_backend)
add_subdirectory(fixtures)
add_subdirectory(outside)
add_subdirectory(llm/runtime)
add_subdirectory(llm/chat)
add_subdirectory(llm/media)
add_subdirectory(frontend/common)
add_subdirectory(frontend/kserve)
add_subdirectory(frontend/openai)
add_subdirectory(fuzz)
