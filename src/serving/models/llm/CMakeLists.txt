find_package(nlohmann_json CONFIG REQUIRED)

# It sees the engine only through include/parley.
parley_layer(serving_llm
  SOURCES llm_backend.cc llm_config.cc llm_model.cc llm_outputs.cc llm_request.cc
          llm_sequence.cc media_markers.cc metered_engine.cc parse_json.cc read_chat.cc tool_call_parser.cc
          tool_use.cc
  PUBLIC parley_serving
  PRIVATE parley_llm nlohmann_json::nlohmann_json)
