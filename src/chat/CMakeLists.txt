# Tools and their calls. It sees the engine only through include/parley.
parley_layer(chat
  SOURCES answer.cc delta_buffer.cc messages.cc prepare_chat.cc tool_call_parser.cc tool_use.cc
          tools.cc
  PUBLIC parley_base parley_json)
