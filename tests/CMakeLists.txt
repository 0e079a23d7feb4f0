find_package(GTest CONFIG REQUIRED)

# parley_test(NAME SOURCES ... LINK ...): one test program, run as one CTest test.
function(parley_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  add_executable(${name}_test ${ARG_SOURCES})
  target_compile_options(${name}_test PRIVATE -O0)
  target_include_directories(${name}_test PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  target_link_libraries(${name}_test PRIVATE ${ARG_LINK} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
endfunction()

# parley_avx2_test(NAME FILTER): runs those tests of NAME again, as on a processor without AVX-512.
function(parley_avx2_test name filter)
  target_sources(${name}_test PRIVATE "${PROJECT_SOURCE_DIR}/tests/support/avx2_limit.cc")
  target_link_libraries(${name}_test PRIVATE parley_highway)
  add_test(NAME ${name}_avx2 COMMAND ${name}_test "--gtest_filter=${filter}"
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(${name}_avx2 PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)
endfunction()

add_subdirectory(base)
add_subdirectory(media)
add_subdirectory(text)
add_subdirectory(cli)
add_subdirectory(serving)
add_subdirectory(nn)
add_subdirectory(speech)
add_subdirectory(session)
add_subdirectory(triton_backend)
add_subdirectory(fixtures)
add_subdirectory(llm/runtime)
add_subdirectory(llm/chat)
add_subdirectory(llm/media)
