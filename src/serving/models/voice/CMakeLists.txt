parley_layer(serving_voice
  SOURCES chat_responder.cc voice_model.cc voice_sequence.cc
  PUBLIC parley_serving_llm
  PRIVATE parley_serving_triton)
