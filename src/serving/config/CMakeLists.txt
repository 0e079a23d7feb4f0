parley_layer(serving_config
  SOURCES config_file.cc config_spec.cc effective_config.cc model_control.cc model_loader.cc
          model_store.cc scheduling_config.cc uploaded_model.cc
  PUBLIC parley_serving
  PRIVATE parley_proto parley_serving_triton)
