parley_layer(serving_onnx
  SOURCES embedding_model.cc embedding_queue.cc onnx_backend.cc onnx_model.cc onnx_spec.cc
  PUBLIC parley_serving_batching
  PRIVATE parley_embedding parley_onnx)
