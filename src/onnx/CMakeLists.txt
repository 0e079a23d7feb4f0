find_package(onnxruntime CONFIG REQUIRED)
include("${PROJECT_SOURCE_DIR}/proto/FindProtobufEitherWay.cmake")

add_library(parley_onnx_graph STATIC onnx_graph.proto)
protobuf_generate(TARGET parley_onnx_graph IMPORT_DIRS "${CMAKE_CURRENT_SOURCE_DIR}")
target_include_directories(parley_onnx_graph SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_options(parley_onnx_graph PRIVATE -O1 -w)
target_link_libraries(parley_onnx_graph PUBLIC protobuf::libprotobuf)

parley_layer(onnx
  SOURCES session.cc
  PUBLIC parley_base
  PRIVATE onnxruntime::onnxruntime)
