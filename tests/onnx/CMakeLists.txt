parley_test(onnx SOURCES session_test.cc LINK parley_onnx)
