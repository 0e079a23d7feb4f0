# Parley::GrpcClient: the triton::client interface, in libgrpcclient.a.
include(GNUInstallDirs)

# Nothing here uses gRPC's stubs, but grpc_client.h promises them.
if(TARGET gRPC::grpc_cpp_plugin)
  set(plugin "$<TARGET_FILE:gRPC::grpc_cpp_plugin>")
else()
  find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)
  set(plugin "${GRPC_CPP_PLUGIN}")
endif()
get_target_property(protos parley_proto SOURCE_DIR)
set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
set(stubs "${generated}/grpc_service.grpc.pb")
file(MAKE_DIRECTORY "${generated}")
add_custom_command(OUTPUT "${stubs}.h" "${stubs}.cc"
  COMMAND protobuf::protoc "-I${protos}" "--plugin=protoc-gen-grpc=${plugin}"
          "--grpc_out=${generated}" "${protos}/grpc_service.proto"
  DEPENDS "${protos}/grpc_service.proto" VERBATIM)
set_source_files_properties("${stubs}.cc" PROPERTIES COMPILE_OPTIONS "-O0;-w")

add_library(grpcclient STATIC
  src/common.cc src/convert.cc src/grpc_client.cc src/session.cc src/shm_utils.cc "${stubs}.cc")
add_library(Parley::GrpcClient ALIAS grpcclient)
set_target_properties(grpcclient PROPERTIES CXX_STANDARD 17 EXPORT_NAME GrpcClient)
target_include_directories(grpcclient PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_include_directories(grpcclient SYSTEM PUBLIC "$<BUILD_INTERFACE:${generated}>")
target_link_libraries(grpcclient PUBLIC parley_client gRPC::grpc++ Threads::Threads PRIVATE rt)

# Names such as common.h get a folder of their own.
set(headers "${CMAKE_INSTALL_INCLUDEDIR}/parley/compat")
install(TARGETS grpcclient EXPORT ParleyClientTargets COMPONENT ParleyClient
  INCLUDES DESTINATION "${headers}")
install(DIRECTORY include/ DESTINATION "${headers}" COMPONENT ParleyClient)
install(FILES "${stubs}.h" DESTINATION "${headers}" COMPONENT ParleyClient)
install(FILES cmake/TritonClientConfig.cmake
  DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/TritonClient" COMPONENT ParleyClient)
configure_file(cmake/grpcclient.pc.in grpcclient.pc @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/grpcclient.pc"
  DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" COMPONENT ParleyClient)

if(PARLEY_BUILD_TESTS)
  find_package(GTest CONFIG REQUIRED)
  include(GoogleTest)
  add_executable(client_compat_test tests/grpc_client_test.cc)
  target_compile_options(client_compat_test PRIVATE -O0)
  target_link_libraries(client_compat_test PRIVATE grpcclient GTest::gmock GTest::gtest_main)
  gtest_discover_tests(client_compat_test TEST_PREFIX client_compat. NO_PRETTY_VALUES
    DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120)
endif()
