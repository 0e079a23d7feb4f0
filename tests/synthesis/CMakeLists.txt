parley_test(synthesis
  SOURCES clauses_test.cc synthesizer_test.cc
  LINK parley_json parley_media parley_onnx parley_synthesis
  SEPARATE "Clauses.*")
