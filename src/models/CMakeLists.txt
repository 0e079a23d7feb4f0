parley_layer(models
  SOURCES models.cc support.cc
  PUBLIC parley_hub
  PRIVATE parley_devices parley_embedding parley_llm parley_speech parley_synthesis
          parley_transformer)
