parley_test(embedding SOURCES queue_test.cc LINK parley_embedding parley_serving_onnx)
