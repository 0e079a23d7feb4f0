# Parley::Client. This folder builds as part of Parley, or alone with `cmake -S client`.
cmake_minimum_required(VERSION 3.22)

if(NOT TARGET parley_proto)
  project(ParleyClient VERSION 0.1.0 LANGUAGES CXX)
  include(cmake/Alone.cmake)
endif()

find_package(Threads REQUIRED)
include(../proto/FindProtobufEitherWay.cmake)
find_package(gRPC CONFIG REQUIRED)

add_library(parley_client STATIC
  src/affinity.cc src/async_call.cc src/channel.cc src/client.cc src/core.cc src/decode.cc
  src/dispatcher.cc src/encode.cc src/grpc_transport.cc src/kept_recording.cc src/management.cc
  src/reconnector.cc src/request.cc src/request_timer.cc src/result.cc src/session.cc
  src/session_history.cc src/session_request.cc src/shared_memory.cc src/speech.cc
  src/speech_times.cc src/status.cc src/stream.cc src/stream_run.cc)
add_library(Parley::Client ALIAS parley_client)
set_target_properties(parley_client PROPERTIES CXX_STANDARD 17 EXPORT_NAME Client UNITY_BUILD ON
  UNITY_BUILD_BATCH_SIZE 12)
target_compile_features(parley_client PUBLIC cxx_std_17)
target_include_directories(parley_client PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_link_libraries(parley_client PUBLIC parley_proto PRIVATE gRPC::grpc++ Threads::Threads rt)

# A test links another transport in its place.
set_source_files_properties(src/grpc_transport.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Under the thread sanitizer, protobuf's headers give Struct another layout than its library has.
if(PARLEY_CLIENT_SANITIZER STREQUAL thread)
  set_source_files_properties(src/speech_times.cc PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)
endif()

include(cmake/Install.cmake)

add_subdirectory(compat)

if(PARLEY_BUILD_TESTS)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
