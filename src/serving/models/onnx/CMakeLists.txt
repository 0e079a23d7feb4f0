find_package(onnxruntime CONFIG REQUIRED)

parley_layer(serving_onnx
  SOURCES onnx_backend.cc onnx_session.cc onnx_spec.cc
  PUBLIC parley_serving_batching
  PRIVATE onnxruntime::onnxruntime)
