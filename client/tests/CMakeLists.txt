find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

function(parley_client_test_program name)
  add_executable(${name} ${ARGN})
  target_compile_options(${name} PRIVATE -O0)
  target_include_directories(${name} PRIVATE ../src)
  target_link_libraries(${name} PRIVATE Parley::Client GTest::gmock GTest::gtest_main)
endfunction()

# On a fake transport, so that the thread sanitizer sees every thread.
parley_client_test_program(client_threads_test
  call_test.cc reconnect_test.cc session_test.cc speech_test.cc stream_test.cc without_grpc.cc)
parley_client_test_program(client_codec_test allocation_count.cc codec_test.cc)
parley_client_test_program(client_grpc_test grpc_test.cc)
target_link_libraries(client_grpc_test PRIVATE gRPC::grpc++)
foreach(name client_threads client_codec client_grpc)
  gtest_discover_tests(${name}_test TEST_PREFIX ${name}. NO_PRETTY_VALUES
    DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120)
endforeach()

# These need a server; see the top of each file.
parley_client_test_program(replica_driver replica_driver.cc)
parley_client_test_program(parley_client_conformance conformance.cc)
