parley_layer(serving_onnx
  SOURCES onnx_backend.cc onnx_model.cc onnx_spec.cc
  PUBLIC parley_serving_batching
  PRIVATE parley_onnx)
