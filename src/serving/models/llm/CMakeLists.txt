# It sees the engine only through include/parley.
parley_layer(serving_llm
  SOURCES delta_buffer.cc llm_backend.cc llm_config.cc llm_model.cc llm_sequence.cc
          prepare_chat.cc token_metrics.cc tool_call_parser.cc tool_use.cc
  PUBLIC parley_serving_chat
  PRIVATE parley_llm parley_serving_triton)
