find_package(onnxruntime CONFIG REQUIRED)

parley_layer(onnx
  SOURCES session.cc
  PUBLIC parley_base
  PRIVATE onnxruntime::onnxruntime)
