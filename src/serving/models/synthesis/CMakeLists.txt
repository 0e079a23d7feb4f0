parley_layer(serving_synthesis
  SOURCES synthesis_backend.cc synthesis_sequence.cc
  PUBLIC parley_serving
  PRIVATE parley_serving_triton parley_synthesis)
