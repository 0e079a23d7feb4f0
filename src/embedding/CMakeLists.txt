parley_layer(embedding
  SOURCES bert.cc encoder_settings.cc sentence_encoder.cc
  PUBLIC parley_base parley_onnx parley_text
  PRIVATE parley_json parley_onnx_graph parley_transformer)
