# It sees the engine only through include/parley.
parley_layer(serving_llm
  SOURCES llm_backend.cc llm_config.cc llm_model.cc llm_sequence.cc token_metrics.cc
  PUBLIC parley_serving_chat
  PRIVATE parley_llm parley_serving_triton)
