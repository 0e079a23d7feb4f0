parley_layer(serving_config
  SOURCES config_file.cc model_store.cc
  PUBLIC parley_serving
  PRIVATE parley_proto)
