# The messages only. gRPC's generated stubs are slow to compile, and its generic API needs none.
# The client also builds this folder when it is built alone.
include("${CMAKE_CURRENT_LIST_DIR}/FindProtobufEitherWay.cmake")

add_library(parley_proto STATIC grpc_service.proto model_config.proto)
protobuf_generate(TARGET parley_proto IMPORT_DIRS "${CMAKE_CURRENT_SOURCE_DIR}")
target_include_directories(parley_proto SYSTEM PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>")
target_compile_options(parley_proto PRIVATE -O1 -w)
target_link_libraries(parley_proto PUBLIC protobuf::libprotobuf)
